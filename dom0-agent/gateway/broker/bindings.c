#include "gateway/broker/bindings.h"

#include <string.h>
#include <sys/param.h>

#include "base/scope.h"
#include "gateway/broker/broker.h"

#define MAX_BINDINGS 2048

/* 240.0.0.0/5 is reserved, and no rule opens it. */
#define CLIENT_STAND_IN_BASE 0xf0000000U
#define CLIENT_STAND_IN_COUNT 0x8000000U
#define FNV_OFFSET 2166136261U
#define FNV_PRIME 16777619U

static struct binding {
	struct destination destination;
	uint32_t zone_address;
	uint64_t given;	     /* orders them by their last use in an answer */
	uint64_t used;	     /* or by the zone, which may keep an address for ever */
	bool was_unresolved; /* so it has a stand-in, which a later look-up must not get */
} bindings[MAX_BINDINGS];

static size_t binding_count;
static uint64_t uses;

static bool is_gateway(const struct in6_addr *address)
{
	return IN6_IS_ADDR_V4MAPPED(address) && address_to_ipv4(address) == ALCOVE_NET_GATEWAY;
}

/* Connecting a UDP socket sends nothing. It only picks a route, whose source is then the target. */
bool bindings_locate(struct destination *destination, const struct in6_addr *address)
{
	static int sockets[] = {-1, -1};
	union endpoint endpoint = endpoint_make(address, 1);
	int *fd = &sockets[endpoint.any.sa_family == AF_INET6];
	socklen_t length = sizeof(endpoint);

	if (*fd < 0)
		*fd = socket(endpoint.any.sa_family, SOCK_DGRAM, 0);
	destination->has_address = true;
	destination->address = *address;
	/* What cannot be checked stays closed. */
	destination->is_dom0 = *fd < 0 || is_gateway(address);
	if (destination->is_dom0)
		return false;

	bool has_route =
		!connect(*fd, &endpoint.any, length) && !getsockname(*fd, &endpoint.any, &length);

	/* Or it would keep this source for the next. */
	(void)connect(*fd, &(struct sockaddr){AF_UNSPEC}, sizeof(struct sockaddr));
	if (!has_route)
		return false;

	struct in6_addr source = endpoint_address(&endpoint.any);

	destination->is_dom0 = IN6_ARE_ADDR_EQUAL(&source, address);
	return true;
}

/* Whether the zone means that very address by it, and not a peer. */
static bool is_itself(uint32_t ipv4)
{
	return address_is_routed(ipv4) && !roster_covers(broker.roster, ipv4);
}

struct destination bindings_of_peer(const struct roster_peer *peer, enum protocol protocol,
				    uint16_t port)
{
	return (struct destination){.protocol = protocol,
				    .has_address = true,
				    .address = address_from_ipv4(peer->address),
				    .port = port,
				    .peer = peer->id};
}

union endpoint bindings_endpoint(const struct destination *destination)
{
	struct in6_addr loopback = address_from_ipv4(INADDR_LOOPBACK);

	if (destination->peer)
		return roster_door_endpoint(roster_find_id(broker.roster, destination->peer)->door);
	return endpoint_make(is_gateway(&destination->address) ? &loopback : &destination->address,
			     destination->port);
}

static uint32_t hash_of(uint32_t hash, const void *bytes, size_t length)
{
	for (size_t i = 0; i < length; i++)
		hash = (hash ^ ((const uint8_t *)bytes)[i]) * FNV_PRIME;
	return hash;
}

uint32_t bindings_show_client(const struct in6_addr *client)
{
	uint32_t ipv4 = IN6_IS_ADDR_V4MAPPED(client) ? address_to_ipv4(client) : 0;

	if (is_itself(ipv4))
		return ipv4;
	if (ipv4 >> 24 == IN_LOOPBACKNET || IN6_IS_ADDR_LOOPBACK(client))
		return ALCOVE_NET_GATEWAY;
	return CLIENT_STAND_IN_BASE +
	       hash_of(FNV_OFFSET, client, sizeof(*client)) % CLIENT_STAND_IN_COUNT;
}

static struct binding *find_or_evict(const struct destination *destination, bool *is_known)
{
	struct binding *oldest = bindings;

	for (struct binding *each = bindings; each < bindings + binding_count; each++) {
		*is_known = !each->was_unresolved &&
			    !strcmp(each->destination.name, destination->name) &&
			    IN6_ARE_ADDR_EQUAL(&each->destination.address, &destination->address);
		if (*is_known)
			return each;
		if (each->used < oldest->used)
			oldest = each;
	}
	return binding_count < MAX_BINDINGS ? &bindings[binding_count++] : oldest;
}

/* By the name, so that the next gateway does not give another host one that the zone still has. */
static uint32_t choose_stand_in(const struct destination *destination)
{
	uint32_t hash = hash_of(hash_of(FNV_OFFSET, destination->name, strlen(destination->name)),
				&destination->address, sizeof(destination->address));

	while (bindings_name_of(ALCOVE_NET_STAND_IN_BASE + hash % ALCOVE_NET_STAND_IN_COUNT))
		hash++;
	return ALCOVE_NET_STAND_IN_BASE + hash % ALCOVE_NET_STAND_IN_COUNT;
}

uint32_t bindings_add(const struct destination *destination)
{
	uint32_t ipv4 = address_to_ipv4(&destination->address);
	bool is_known = false;
	struct binding *binding = find_or_evict(destination, &is_known);
	bool is_usable = IN6_IS_ADDR_V4MAPPED(&destination->address) && is_itself(ipv4);

	/* The zone may have joined a network that hides the address. */
	if (!is_known || roster_covers(broker.roster, binding->zone_address))
		*binding = (struct binding){
			.zone_address = is_usable ? ipv4 : choose_stand_in(destination)};
	binding->destination = *destination;
	binding->given = binding->used = ++uses;
	return binding->zone_address;
}

void bindings_resolve(const struct destination *destination)
{
	for (struct binding *each = bindings; each < bindings + binding_count; each++) {
		if (each->destination.has_address ||
		    strcmp(each->destination.name, destination->name) != 0)
			continue;
		each->destination = *destination;
		each->was_unresolved = true;
	}
}

/* Only the proxy can be sent to a name. */
static enum verdict decide(const struct destination *destination)
{
	enum verdict verdict = broker_decide(destination);

	return destination->has_address || broker.settings.site.proxy_port
		       ? verdict
		       : MIN(verdict, VERDICT_UNRESOLVED);
}

static struct destination read_as(const struct binding *binding, enum protocol protocol,
				  uint16_t port)
{
	struct destination destination = binding->destination;

	destination.protocol = protocol;
	destination.port = port;
	return destination;
}

/* No rule counts there, so what is meant for a member that has left cannot leave the host. */
static enum verdict judge_as_peer(uint32_t address, struct destination *destination)
{
	const struct roster_peer *peer = roster_find_address(broker.roster, address);

	destination->has_address = true;
	if (!peer)
		return VERDICT_NO_MEMBER;
	*destination = bindings_of_peer(peer, destination->protocol, destination->port);
	return VERDICT_BY_ADDRESS;
}

enum verdict bindings_judge(struct tuple tuple, enum protocol protocol, const char *name,
			    struct destination *destination)
{
	struct in6_addr address = address_from_ipv4(tuple.remote_address);
	enum verdict best = VERDICT_NO_RULE;
	const struct binding *chosen = NULL;

	*destination = (struct destination){
		.protocol = protocol, .port = tuple.remote_port, .address = address};
	if (roster_covers(broker.roster, tuple.remote_address))
		return judge_as_peer(tuple.remote_address, destination);
	for (struct binding *each = bindings; each < bindings + binding_count; each++) {
		if (each->zone_address != tuple.remote_address ||
		    (name && strcmp(name, each->destination.name) != 0))
			continue;

		struct destination candidate = read_as(each, protocol, tuple.remote_port);
		enum verdict verdict = decide(&candidate);

		/* Among equals, the zone most likely means the name that it looked up last. */
		if (!chosen || verdict > best || (verdict == best && each->given > chosen->given)) {
			chosen = each;
			*destination = candidate;
			best = verdict;
		}
		each->used = ++uses;
	}
	if (chosen || name || !(address_is_routed(tuple.remote_address) || is_gateway(&address)))
		return best;
	bindings_locate(destination, &address);
	return broker_decide(destination);
}

const char *bindings_name_of(uint32_t zone_address)
{
	const struct binding *latest = NULL;

	for (const struct binding *each = bindings; each < bindings + binding_count; each++)
		if (each->zone_address == zone_address && (!latest || each->given > latest->given))
			latest = each;
	return latest ? latest->destination.name : NULL;
}

bool bindings_any_opens_tls(struct tuple tuple)
{
	for (const struct binding *each = bindings; each < bindings + binding_count; each++) {
		if (each->zone_address != tuple.remote_address)
			continue;

		struct destination candidate = read_as(each, PROTOCOL_TCP, tuple.remote_port);

		if (policy_opens_tls(&broker.settings, &candidate, broker_decide(&candidate)))
			return true;
	}
	return false;
}
