/* The addresses that this zone was given, and for which names. */
#ifndef ALCOVE_GATEWAY_BROKER_BINDINGS_H
#define ALCOVE_GATEWAY_BROKER_BINDINGS_H

#include "gateway/broker/policy.h"
#include "protocol/roster.h"
#include "protocol/wire.h"

/* Fills in the address, and whether it is dom0's. Returns whether dom0 has a route there. */
bool bindings_locate(struct destination *destination, const struct in6_addr *address);

struct destination bindings_of_peer(const struct roster_peer *peer, enum protocol protocol,
				    uint16_t port);

/* Where to dial. The gateway's own address stands for dom0's loopback, and a peer's for its door.
 */
union endpoint bindings_endpoint(const struct destination *destination);

/*
 * Remembers where a name leads, and returns the address to give the zone: the real one, or a
 * stand-in where the zone could not use that, or the name has none yet.
 */
uint32_t bindings_add(const struct destination *destination);

/* From now on, the stand-in that the name got before it had an address leads to this one. */
void bindings_resolve(const struct destination *destination);

/*
 * Finds the most open reading of where the zone is going; with a name, only under that one. If
 * there is none, the destination is what to record.
 */
enum verdict bindings_judge(struct tuple tuple, enum protocol protocol, const char *name,
			    struct destination *destination);

/* The name that the zone was last given this address for, or NULL. */
const char *bindings_name_of(uint32_t zone_address);

/* Whether any name that the zone was given this address for has its TLS opened. */
bool bindings_any_opens_tls(struct tuple tuple);

/*
 * The address at which the zone sees a client of a published port: its own, the gateway's for one
 * on dom0's loopback, and a stand-in for one that the zone could not answer, such as an IPv6 one,
 * or would take for a peer.
 */
uint32_t bindings_show_client(const struct in6_addr *client);

#endif
