#include "gateway/broker/dns_plan.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"

#define REVERSE_IPV4 ".in-addr.arpa"
#define REVERSE_IPV6 ".ip6.arpa"
#define MAX_PORT_DIGITS 5

/* What well-known clients put in front of the host that they were given. */
static const char *const services[] = {
	"_http._tcp.",
	"_https._tcp.",
	"_grpclb._tcp.",
	"_grpc_config.",
	"_mongodb._tcp.",
	"_couchbase._tcp.",
	"_couchbases._tcp.",
	"_etcd-client._tcp.",
	"_etcd-client-ssl._tcp.",
	"_mysql._tcp.",
	"_postgresql._tcp.",
	"_ldap._tcp.",
	"_ldaps._tcp.",
	"_kerberos.",
	"_kerberos._tcp.",
	"_kerberos._udp.",
	"_kerberos-master._tcp.",
	"_kerberos-master._udp.",
	"_kpasswd._tcp.",
	"_kpasswd._udp.",
	"_sip._tcp.",
	"_sip._udp.",
	"_sips._tcp.",
	"_stun._udp.",
	"_turn._udp.",
	"_turns._tcp.",
	"_xmpp-client._tcp.",
	"_xmpps-client._tcp.",
	"_xmpp-server._tcp.",
	"_matrix._tcp.",
	"_matrix-fed._tcp.",
	"_imap._tcp.",
	"_imaps._tcp.",
	"_pop3s._tcp.",
	"_submission._tcp.",
	"_submissions._tcp.",
	"_autodiscover._tcp.",
	"_caldavs._tcp.",
	"_carddavs._tcp.",
	"_ssh._tcp.",
	"_git._tcp.",
	"_hkp._tcp.",
	"_pgpkey-http._tcp.",
	"_pgpkey-https._tcp.",
	"_minecraft._tcp.",
	"_dmarc.",
	"_mta-sts.",
	"_smtp._tls.",
	"_acme-challenge.",
};

/* The types of data in IANA's "Resource Record (RR) TYPEs". Any other number could spell. */
static const struct {
	uint16_t first, last;
} data_types[] = {{1, 40}, {42, 53}, {55, 68}, {99, 109}, {256, 264}, {32768, 32769}};

static bool is_data_type(uint16_t type)
{
	for (size_t i = 0; i < ARRAY_LENGTH(data_types); i++)
		if (type >= data_types[i].first && type <= data_types[i].last)
			return true;
	return false;
}

static const char *after(const char *name, const char *prefix)
{
	return strncmp(name, prefix, strlen(prefix)) != 0 ? NULL : name + strlen(prefix);
}

static bool ends_with(const char *name, const char *suffix)
{
	return strlen(name) > strlen(suffix) &&
	       !strcmp(name + strlen(name) - strlen(suffix), suffix);
}

bool dns_plan_has_optional_targets(const char *name)
{
	return after(name, "_http._tcp.") || after(name, "_https._tcp.");
}

/* The host of a service's name, or NULL. TLSA and HTTPS records are named by a port. */
static const char *host_of_service(const char *name, uint16_t *port)
{
	size_t digits = *name == '_' && name[1] != '0' ? strspn(name + 1, "0123456789") : 0;

	if (digits && digits <= MAX_PORT_DIGITS && strtol(name + 1, NULL, 10) <= UINT16_MAX) {
		*port = (uint16_t)strtol(name + 1, NULL, 10);
		return after(name + 1 + digits, "._tcp.") ?: after(name + 1 + digits, "._https.");
	}
	for (size_t i = 0; i < ARRAY_LENGTH(services); i++) {
		const char *host = after(name, services[i]);

		if (host && *host != '_')
			return host;
	}
	return NULL;
}

static bool read_reverse(const char *name, uint32_t *address)
{
	char text[HOST_NAME_BYTES];
	struct in_addr backwards;

	if (!ends_with(name, REVERSE_IPV4))
		return false;
	(void)snprintf(text, sizeof(text), "%.*s", (int)(strlen(name) - strlen(REVERSE_IPV4)),
		       name);
	if (inet_pton(AF_INET, text, &backwards) != 1)
		return false;
	*address = __builtin_bswap32(ntohl(backwards.s_addr));
	return true;
}

/* Programs ask on their own, so it is no denial. "public" must not tell the names of closed ones.
 */
static bool is_answered_in_reverse(struct dns_plan *plan, const char *name)
{
	bool is_ipv4 = read_reverse(name, &plan->reversed);
	struct destination named = {.has_address = true,
				    .address = address_from_ipv4(plan->reversed)};

	if ((!is_ipv4 && !ends_with(name, REVERSE_IPV6)) || plan->verdict == VERDICT_BY_NAME)
		return false;
	return !verdict_allows(plan->verdict) || !policy_is_public(&named);
}

static void judge(struct dns_plan *plan, const struct gateway_settings *settings, const char *name,
		  int64_t now_ms)
{
	(void)snprintf(plan->destination.name, sizeof(plan->destination.name), "%s", name);
	plan->verdict = policy_decide(settings, &plan->destination, now_ms);
}

static bool allows_port(const struct gateway_settings *settings, struct destination destination,
			uint16_t port, int64_t now_ms)
{
	destination.protocol = PROTOCOL_TCP;
	destination.port = port;
	return verdict_allows(policy_decide(settings, &destination, now_ms));
}

/* Zones have no IPv6. To ANY, one type will do (RFC 8482). Behind a proxy dom0 may have no DNS. */
static enum dns_step step_for(const struct gateway_settings *settings, uint16_t type,
			      bool is_service)
{
	if (type == ns_t_a || type == ns_t_any)
		return is_service ? DNS_ANSWER_EMPTY : DNS_ASK_FOR_ADDRESSES;
	return type == ns_t_aaaa || !is_data_type(type) || settings->site.proxy_port
		       ? DNS_ANSWER_EMPTY
		       : DNS_ASK_FOR_RECORDS;
}

/* A resolver gives up within seconds, so no query can wait for an answer. */
static enum dns_step step_without_rule(uint16_t type, bool is_service)
{
	if (is_service || type == ns_t_aaaa || type == DNS_TYPE_HTTPS || type == DNS_TYPE_SVCB)
		return DNS_ANSWER_NOT_YET;
	return type == ns_t_a || type == ns_t_any ? DNS_ANSWER_STAND_IN : DNS_DENY;
}

struct dns_plan dns_plan_make(const struct gateway_settings *settings,
			      const struct dns_query *query, int64_t now_ms)
{
	struct dns_plan plan = {.destination.protocol = PROTOCOL_DNS};
	uint16_t port = 0;

	judge(&plan, settings, query->name, now_ms);
	if (is_answered_in_reverse(&plan, query->name)) {
		plan.step = DNS_ANSWER_REVERSE;
		return plan;
	}

	const char *host =
		verdict_allows(plan.verdict) ? NULL : host_of_service(query->name, &port);

	if (host)
		judge(&plan, settings, host, now_ms);
	if (plan.verdict == VERDICT_NO_RULE && settings->ask_ms)
		plan.step = step_without_rule(query->type, host);
	if (!verdict_allows(plan.verdict))
		return plan;
	plan.step = host && port && !allows_port(settings, plan.destination, port, now_ms)
			    ? DNS_ANSWER_EMPTY
			    : step_for(settings, query->type, host);
	if (!query->type || query->type == ns_t_axfr || query->type == ns_t_ixfr)
		plan.result = DNS_NOT_IMPLEMENTED;
	return plan;
}
