#include "gateway/broker/resolver.h"

#include <string.h>

#include "base/memory.h"
#include "base/scope.h"
#include "base/timestamp.h"
#include "gateway/asking/questions.h"
#include "gateway/broker/bindings.h"
#include "gateway/broker/broker.h"
#include "gateway/broker/budget.h"
#include "gateway/broker/dns_plan.h"
#include "gateway/broker/upstream.h"

#define MAX_LOOKUPS 1024
#define MAX_ADDRESSES 32

struct lookup {
	struct asker asker;
	struct dns_query query;
	struct destination destination;
	resolver_callback *done; /* in place of an asker and a query, for resolver_resolve() */
};

/* The open addresses that a name has in one family. */
struct family {
	size_t count;
	bool has_route;
	struct destination each[MAX_ADDRESSES];
};

static unsigned int lookup_count;
static struct dns_reply reply;

static void send_reply(const struct lookup *lookup)
{
	askers_reply(lookup->asker, reply.bytes, reply.length);
}

static void reply_empty(const struct lookup *lookup, enum dns_result result)
{
	if (lookup->done) {
		lookup->done(lookup->destination.name);
		return;
	}
	dns_reply_begin(&reply, &lookup->query, result);
	send_reply(lookup);
}

static void reply_with_addresses(const struct lookup *lookup, const struct destination *each,
				 size_t count)
{
	dns_reply_begin(&reply, &lookup->query, DNS_FOUND);
	for (size_t i = 0; i < count; i++)
		dns_reply_add_address(&reply, bindings_add(&each[i]));
	send_reply(lookup);
}

/* "public" allows any look-up, but leads into no internal range. */
static void deny_answer(const struct destination *refused)
{
	if (policy_lets_names_lead_to(&broker.settings.site, refused))
		budget_deny_verdict(refused, broker_decide(refused));
	else
		budget_deny(refused, DENIAL_CLOSED_ADDRESS);
}

/* Programs that guard against SSRF reject stand-ins, so IPv6 is used only where IPv4 cannot be. */
static void reply_with_open_addresses(struct lookup *lookup, const struct ares_addrinfo_node *node)
{
	struct family ipv4 = {0}, ipv6 = {0};
	struct destination refused = lookup->destination;

	for (; node; node = node->ai_next) {
		struct in6_addr address = endpoint_address(node->ai_addr);
		struct family *family = IN6_IS_ADDR_V4MAPPED(&address) ? &ipv4 : &ipv6;
		bool has_route = bindings_locate(&lookup->destination, &address);

		if (!verdict_allows(broker_decide(&lookup->destination))) {
			if (family == &ipv4 || !refused.has_address)
				refused = lookup->destination;
		} else if (family->count < MAX_ADDRESSES) {
			family->each[family->count++] = lookup->destination;
			family->has_route |= has_route;
		}
	}

	const struct family *chosen =
		!ipv4.count || (!ipv4.has_route && ipv6.has_route) ? &ipv6 : &ipv4;

	if (chosen->count && lookup->done) {
		bindings_resolve(chosen->each);
		lookup->done(lookup->destination.name);
	} else if (chosen->count) {
		reply_with_addresses(lookup, chosen->each, chosen->count);
	} else {
		deny_answer(&refused);
		reply_empty(lookup, DNS_NO_SUCH_NAME);
	}
}

static void hear_addresses(void *owner, int status, int timeouts, struct ares_addrinfo *found)
{
	scoped_memory struct lookup *lookup = owner;

	(void)timeouts;
	lookup_count--;
	if (status == ARES_SUCCESS && found->nodes)
		reply_with_open_addresses(lookup, found->nodes);
	else if (status == ARES_SUCCESS || status == ARES_ENODATA)
		reply_empty(lookup, DNS_FOUND);
	else
		reply_empty(lookup,
			    status == ARES_ENOTFOUND ? DNS_NO_SUCH_NAME : DNS_SERVER_FAILURE);
	if (found)
		ares_freeaddrinfo(found);
}

static bool is_allowed_target(const char *name, uint16_t port)
{
	struct destination target = {.protocol = PROTOCOL_TCP, .port = port};

	memcpy(target.name, name, strlen(name) + 1);
	return verdict_allows(broker_decide(&target));
}

static void hear_records(void *owner, const uint8_t *message, size_t length)
{
	scoped_memory struct lookup *lookup = owner;
	bool is_choosy = dns_plan_has_optional_targets(lookup->query.name);

	lookup_count--;
	dns_reply_begin(&reply, &lookup->query, DNS_SERVER_FAILURE);
	if (message)
		dns_reply_copy(&reply, message, length, is_choosy ? is_allowed_target : NULL);
	send_reply(lookup);
}

static void look_up(const struct lookup *wanted, enum dns_step step)
{
	if (lookup_count == MAX_LOOKUPS || !budget_count_out(strlen(wanted->query.name))) {
		budget_deny(&wanted->destination, DENIAL_LIMIT);
		reply_empty(wanted, DNS_SERVER_FAILURE);
		return;
	}

	struct lookup *lookup = memcpy(memory_zeroed(sizeof(*lookup)), wanted, sizeof(*lookup));

	lookup_count++;
	broker_report_allowed(&lookup->destination, NULL);
	if (step == DNS_ASK_FOR_ADDRESSES)
		upstream_find_addresses(wanted->query.name, hear_addresses, lookup);
	else
		upstream_find_records(wanted->query.name, wanted->query.type, hear_records, lookup);
}

/* NAME.NETWORK, as in Docker. NULL if that is no name for DNS. */
static const char *name_in_full(const struct roster_peer *peer, char name[HOST_NAME_BYTES])
{
	roster_name_peer(peer, name);

	scoped_memory char *text =
		memory_printf("%s.%s", name, broker.roster->networks[peer->network].name);

	return host_name_normalise(text, strlen(text), name) ? name : NULL;
}

static void reply_in_reverse(const struct lookup *lookup, uint32_t address)
{
	const struct roster_peer *peer = roster_find_address(broker.roster, address);
	char peers_name[HOST_NAME_BYTES];
	const char *name = peer ? name_in_full(peer, peers_name) : bindings_name_of(address);

	dns_reply_begin(&reply, &lookup->query, name ? DNS_FOUND : DNS_NO_SUCH_NAME);
	if (name && lookup->query.type == ns_t_ptr)
		dns_reply_add_name(&reply, name);
	send_reply(lookup);
}

/* A member's name hides any host's, and nothing is asked upstream about it. */
static bool answer_for_peers(const struct lookup *lookup)
{
	const struct dns_query *query = &lookup->query;
	const struct roster_peer *peer = roster_next_named(broker.roster, query->name, NULL);

	if (!peer)
		return false;
	dns_reply_begin(&reply, query, DNS_FOUND);
	for (; peer && (query->type == ns_t_a || query->type == ns_t_any);
	     peer = roster_next_named(broker.roster, query->name, peer))
		dns_reply_add_address(&reply, peer->address);
	send_reply(lookup);
	return true;
}

static void answer(struct lookup *lookup)
{
	if (answer_for_peers(lookup))
		return;

	struct dns_plan plan = dns_plan_make(&broker.settings, &lookup->query, timestamp_now());

	lookup->destination = plan.destination;
	if (plan.step == DNS_DENY) {
		budget_deny_verdict(&plan.destination, plan.verdict);
		reply_empty(lookup, DNS_NO_SUCH_NAME);
	} else if (plan.step == DNS_ANSWER_EMPTY) {
		reply_empty(lookup, plan.result);
	} else if (plan.step == DNS_ANSWER_REVERSE) {
		reply_in_reverse(lookup, plan.reversed);
	} else if (plan.step == DNS_ANSWER_STAND_IN || plan.step == DNS_ANSWER_NOT_YET) {
		questions_note_lookup(&plan.destination);
		reply_with_addresses(lookup, &plan.destination, plan.step == DNS_ANSWER_STAND_IN);
	} else if (broker.settings.site.proxy_port) {
		/* The name is the proxy's to resolve. */
		broker_report_allowed(&plan.destination, NULL);
		reply_with_addresses(lookup, &plan.destination, 1);
	} else {
		look_up(lookup, plan.step);
	}
}

void resolver_resolve(const char *name, resolver_callback *done)
{
	struct lookup lookup = {.destination.protocol = PROTOCOL_DNS, .done = done};

	memcpy(lookup.query.name, name, strlen(name) + 1);
	memcpy(lookup.destination.name, name, strlen(name) + 1);
	look_up(&lookup, DNS_ASK_FOR_ADDRESSES);
}

void resolver_ask(struct asker asker, const uint8_t *query, size_t length)
{
	struct lookup lookup = {.asker = asker};

	if (!dns_query_parse(query, length, &lookup.query)) {
		broker.ledger->malformed++;
		askers_reply(asker, NULL, 0);
		return;
	}
	if (asker.is_stream)
		lookup.query.room = NS_MAXMSG;
	if (lookup.query.name[0]) {
		answer(&lookup);
	} else {
		broker.ledger->malformed++;
		reply_empty(&lookup, DNS_NO_SUCH_NAME);
	}
}
