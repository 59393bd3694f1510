#include "gateway/broker/policy.h"

#include <string.h>
#include <sys/param.h>

#include "base/array.h"
#include "policy/request_path.h"

#define HTTP_PORT 80

/* clang-format off */
#define V4(a, b, c, d, length) \
	{{.s6_addr = {[10] = 0xff, 0xff, a, b, c, d}}, PREFIX_IPV4_OFFSET + (length)}
#define V6(a, b, c, d, length) {{.s6_addr = {a, b, c, d}}, length}

/* From IANA's registries of special-purpose addresses. The first that holds an address counts. */
static const struct prefix closed_ranges[] = {
	V4(0, 0, 0, 0, 8),	  V4(10, 0, 0, 0, 8),	   V4(100, 64, 0, 0, 10),
	V4(127, 0, 0, 0, 8),	  V4(169, 254, 0, 0, 16),  V4(172, 16, 0, 0, 12),
	V4(192, 0, 0, 0, 24),	  V4(192, 0, 2, 0, 24),	   V4(192, 88, 99, 0, 24),
	V4(192, 168, 0, 0, 16),	  V4(198, 18, 0, 0, 15),   V4(198, 51, 100, 0, 24),
	V4(203, 0, 113, 0, 24),	  V4(224, 0, 0, 0, 4),	   V4(240, 0, 0, 0, 4),
	V4(168, 63, 129, 16, 32), /* Azure's platform services, on an address that looks public */
	V6(0x20, 0x01, 0, 0, 23), V6(0x20, 0x01, 0x0d, 0xb8, 32),
	V6(0x20, 0x02, 0, 0, 16), V6(0x3f, 0xff, 0, 0, 20),
};
static const struct prefix global_unicast = V6(0x20, 0, 0, 0, 3);
/* clang-format on */

/* The shortest of IPv6's other ranges, fc00::/7. */
#define OTHER_IPV6_LENGTH 7

/* How long a prefix must be to name the closed range that the address is in; 0 if it is public. */
static uint32_t closed_length(const struct destination *destination)
{
	const struct in6_addr *address = &destination->address;

	if (destination->is_dom0)
		return PREFIX_FULL_LENGTH;
	for (size_t i = 0; i < ARRAY_LENGTH(closed_ranges); i++)
		if (prefix_contains(&closed_ranges[i], address))
			return closed_ranges[i].length;
	return IN6_IS_ADDR_V4MAPPED(address) || prefix_contains(&global_unicast, address)
		       ? 0
		       : OTHER_IPV6_LENGTH;
}

bool policy_is_public(const struct destination *destination)
{
	return !destination->has_address || !closed_length(destination);
}

/* 0.0.0.0/0 holds the private ranges, but does not name them. */
static bool opens(const struct prefix *range, const struct destination *destination)
{
	return destination->has_address && prefix_contains(range, &destination->address) &&
	       range->length >= closed_length(destination);
}

bool policy_lets_names_lead_to(const struct gateway_site *site,
			       const struct destination *destination)
{
	for (uint32_t i = 0; i < site->internal_count; i++)
		if (opens(&site->internal[i], destination))
			return true;
	return policy_is_public(destination);
}

static bool matches_service(const struct rule *rule, const struct destination *destination)
{
	if (destination->protocol == PROTOCOL_DNS)
		return rule->kind != RULE_RANGE;
	if (destination->protocol == PROTOCOL_ICMP)
		return true;
	if (rule->is_udp != (destination->protocol == PROTOCOL_UDP))
		return false;
	if (rule->port)
		return rule->port == destination->port;
	return rule->kind == RULE_RANGE || rule->kind == RULE_PUBLIC ||
	       destination->port == HTTP_PORT || destination->port == HTTPS_PORT;
}

static enum verdict apply(const struct rule *rule, const struct gateway_site *site,
			  const struct destination *destination)
{
	if (!matches_service(rule, destination))
		return VERDICT_NO_RULE;
	if (rule->kind == RULE_RANGE)
		return opens(&rule->range, destination) ? VERDICT_BY_ADDRESS : VERDICT_NO_RULE;
	if (rule->kind == RULE_PUBLIC)
		return policy_is_public(destination) ? VERDICT_BY_ADDRESS : VERDICT_NO_RULE;
	if (!rule_names(rule, destination->name))
		return VERDICT_NO_RULE;
	return policy_lets_names_lead_to(site, destination) ? VERDICT_BY_NAME
							    : VERDICT_CLOSED_ADDRESS;
}

static bool can_open_tls(const struct gateway_settings *settings)
{
	return settings->ca.certificate[0];
}

/* For a secret's host, and for a rule with a method. */
static enum verdict apply_to_requests(const struct rule *rule,
				      const struct gateway_settings *settings,
				      const struct destination *destination)
{
	enum verdict verdict = apply(rule, &settings->site, destination);

	return can_open_tls(settings) ? MIN(verdict, VERDICT_BY_REQUEST) : VERDICT_NO_RULE;
}

static enum verdict decide_by_grants(const struct gateway_settings *settings,
				     const struct destination *destination, int64_t now_ms)
{
	const struct gateway_grants *grants = &settings->grants;
	enum verdict best = VERDICT_NO_RULE;

	for (const struct grant *grant = grants->each; grant < grants->each + grants->count;
	     grant++) {
		for (uint32_t i = 0; i < grant->host_count; i++) {
			enum verdict verdict =
				apply_to_requests(&grant->hosts[i], settings, destination);

			if (policy_has_expired(grant->expires_ms, now_ms))
				verdict = MIN(verdict, VERDICT_GRANT_EXPIRED);
			if (!grant->is_scoped[i])
				best = MAX(best, verdict);
		}
	}
	return best;
}

struct request {
	const char *method, *path;
};

static bool matches_request(const struct rule *rule, const struct request *request)
{
	return (!strcmp(rule->method, "*") || !strcmp(rule->method, request->method)) &&
	       request->path && request_path_matches(rule->path, request->path);
}

/* Without a request, every rule with a method counts. */
static enum verdict decide(const struct gateway_settings *settings,
			   const struct destination *destination, int64_t now_ms,
			   const struct request *request)
{
	const struct gateway_rules *rules = &settings->rules;
	enum verdict best = decide_by_grants(settings, destination, now_ms);

	for (const struct rule *rule = rules->each; rule < rules->each + rules->count; rule++) {
		enum verdict verdict = VERDICT_NO_RULE;

		if (policy_has_expired(rule->expires_ms, now_ms))
			continue;
		if (!rule->method[0])
			verdict = apply(rule, &settings->site, destination);
		else if (!request || matches_request(rule, request))
			verdict = apply_to_requests(rule, settings, destination);
		best = MAX(best, verdict);
	}
	return best;
}

enum verdict policy_decide(const struct gateway_settings *settings,
			   const struct destination *destination, int64_t now_ms)
{
	return decide(settings, destination, now_ms, NULL);
}

bool policy_allows_request(const struct gateway_settings *settings,
			   const struct destination *destination, const char *method,
			   const char *path, int64_t now_ms)
{
	return verdict_allows(
		decide(settings, destination, now_ms, &(struct request){method, path}));
}

/* Unlike a rule that allows, a range need not name the closed ranges within it. */
static bool covers(const struct rule *rule, const struct destination *destination)
{
	if (rule->kind == RULE_RANGE)
		return destination->has_address &&
		       prefix_contains(&rule->range, &destination->address);
	return rule->kind == RULE_PUBLIC ? policy_is_public(destination)
					 : rule_names(rule, destination->name);
}

bool policy_is_refused(const struct gateway_settings *settings,
		       const struct destination *destination, int64_t now_ms)
{
	const struct gateway_rules *refusals = &settings->refusals;

	for (const struct rule *rule = refusals->each; rule < refusals->each + refusals->count;
	     rule++)
		if (!policy_has_expired(rule->expires_ms, now_ms) &&
		    matches_service(rule, destination) && covers(rule, destination))
			return true;
	return false;
}

bool policy_is_host_of(const struct grant *grant, const struct destination *destination)
{
	for (uint32_t i = 0; i < grant->host_count; i++)
		if (matches_service(&grant->hosts[i], destination) &&
		    rule_names(&grant->hosts[i], destination->name))
			return true;
	return false;
}

bool policy_opens_tls(const struct gateway_settings *settings,
		      const struct destination *destination, enum verdict verdict)
{
	bool has_secret = false;

	for (uint32_t i = 0; i < settings->grants.count; i++)
		has_secret |= policy_is_host_of(&settings->grants.each[i], destination);
	return verdict == VERDICT_BY_REQUEST ||
	       (has_secret && verdict_allows(verdict) && can_open_tls(settings));
}
