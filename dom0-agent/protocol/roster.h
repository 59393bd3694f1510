/*
 * What a zone's gateway knows of the private networks that the zone is in. The agent writes it.
 *
 * Each member has a door: a TCP and a UDP socket at an address of its own on dom0's loopback. Only
 * root can bind their port, so nobody else can answer there while the member is down. Each ordered
 * pair of members has a token that those two alone are told. So a broker can show who it is, and
 * can pass for nobody else.
 */
#ifndef ALCOVE_PROTOCOL_ROSTER_H
#define ALCOVE_PROTOCOL_ROSTER_H

#include "policy/rule.h"

#define ROSTER_VERSION 1
#define ROSTER_MAX_NETWORKS 8  /* of one zone */
#define ROSTER_MAX_MEMBERS 253 /* of one network */
#define ROSTER_NETWORK_NAME_BYTES 64
#define ROSTER_NAMES_BYTES 640
#define ROSTER_TOKEN_BYTES 16

/* 127.64.0.0/10, and a port that IANA has left unassigned. */
#define ROSTER_FIRST_DOOR 0x7f400000U
#define ROSTER_DOORS 0x3fffffU
#define ROSTER_DOOR_PORT 4

/* Addresses are in the host's byte order. No two networks overlap. */
struct roster_network {
	char name[ROSTER_NETWORK_NAME_BYTES];
	struct prefix subnet;
	uint32_t own_address;
};

struct roster_peer {
	uint64_t id; /* never 0. It changes if either of the two leaves and joins again. */
	uint32_t network, address, door;
	uint8_t token_to[ROSTER_TOKEN_BYTES], token_from[ROSTER_TOKEN_BYTES];
	char names[ROSTER_NAMES_BYTES]; /* with a space after each; the zone's own comes first */
};

/* The zone is among its own peers. Each function takes NULL for a zone that is in no network. */
struct roster {
	uint32_t version;
	uint32_t network_count, peer_count;
	struct roster_network networks[ROSTER_MAX_NETWORKS];
	struct roster_peer peers[];
};

static inline size_t roster_bytes(size_t peer_count)
{
	return sizeof(struct roster) + peer_count * sizeof(struct roster_peer);
}

/* To be freed. NULL if the file is not one of this release's. */
struct roster *roster_read(int file);

/* Whether the address is in one of the networks, be it a member's or not. */
bool roster_covers(const struct roster *roster, uint32_t address);

const struct roster_peer *roster_find_address(const struct roster *roster, uint32_t address);
const struct roster_peer *roster_find_id(const struct roster *roster, uint64_t id);

/*
 * Steps, from NULL, through those that answer to NAME or NAME.NETWORK, in the first network that
 * has any. The name is normalised.
 */
const struct roster_peer *roster_next_named(const struct roster *roster, const char *name,
					    const struct roster_peer *previous);

void roster_name_peer(const struct roster_peer *peer, char name[HOST_NAME_BYTES]);

union endpoint roster_door_endpoint(uint32_t door);

#endif
