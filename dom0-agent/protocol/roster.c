#include "protocol/roster.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"

#define for_each_peer(peer, roster)                                                                \
	for (const struct roster_peer *(peer) = (roster) ? (roster)->peers : NULL;                 \
	     (peer) && (peer) < (roster)->peers + (roster)->peer_count; (peer)++)

struct roster *roster_read(int file)
{
	struct roster head;

	if (pread(file, &head, sizeof(head), 0) != sizeof(head) || head.version != ROSTER_VERSION ||
	    head.network_count > ROSTER_MAX_NETWORKS ||
	    head.peer_count > ROSTER_MAX_NETWORKS * ROSTER_MAX_MEMBERS)
		return NULL;

	size_t bytes = roster_bytes(head.peer_count);
	struct roster *roster = memory_zeroed(bytes);

	if (pread(file, roster, bytes, 0) == (ssize_t)bytes)
		return roster;
	free(roster);
	return NULL;
}

bool roster_covers(const struct roster *roster, uint32_t address)
{
	struct in6_addr mapped = address_from_ipv4(address);

	for (uint32_t i = 0; roster && i < roster->network_count; i++)
		if (prefix_contains(&roster->networks[i].subnet, &mapped))
			return true;
	return false;
}

const struct roster_peer *roster_find_address(const struct roster *roster, uint32_t address)
{
	for_each_peer(peer, roster)
		if (peer->address == address)
			return peer;
	return NULL;
}

const struct roster_peer *roster_find_id(const struct roster *roster, uint64_t id)
{
	for_each_peer(peer, roster)
		if (peer->id == id)
			return peer;
	return NULL;
}

static bool answers_to(const struct roster_peer *peer, const char *network, const char *name)
{
	for (const char *own = peer->names, *end; (end = strchr(own, ' ')); own = end + 1) {
		size_t length = (size_t)(end - own);

		if (!strncasecmp(own, name, length) &&
		    (!name[length] ||
		     (name[length] == '.' && !strcasecmp(name + length + 1, network))))
			return true;
	}
	return false;
}

const struct roster_peer *roster_next_named(const struct roster *roster, const char *name,
					    const struct roster_peer *previous)
{
	for_each_peer(peer, roster)
		if ((!previous || (peer > previous && peer->network == previous->network)) &&
		    answers_to(peer, roster->networks[peer->network].name, name))
			return peer;
	return NULL;
}

void roster_name_peer(const struct roster_peer *peer, char name[HOST_NAME_BYTES])
{
	(void)snprintf(name, HOST_NAME_BYTES, "%.*s", (int)strcspn(peer->names, " "), peer->names);
}

union endpoint roster_door_endpoint(uint32_t door)
{
	struct in6_addr address = address_from_ipv4(ROSTER_FIRST_DOOR + door);

	return endpoint_make(&address, ROSTER_DOOR_PORT);
}
