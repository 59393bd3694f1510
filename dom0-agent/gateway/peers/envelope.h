/*
 * What comes first on a connection, and in each datagram, from one member's broker to another's. It
 * is hostile input, since any process of dom0's can reach a door. This has no I/O. Brokers of
 * different releases meet, so a change needs a new kind.
 */
#ifndef ALCOVE_GATEWAY_PEERS_ENVELOPE_H
#define ALCOVE_GATEWAY_PEERS_ENVELOPE_H

#include "protocol/roster.h"

enum envelope_kind {
	ENVELOPE_STREAM = 1, /* the answer is WIRE_RECEIPT once the zone has accepted, or a reset */
	ENVELOPE_DATAGRAM = 2,
	ENVELOPE_ECHO = 3, /* the ports are as in wire.h, and the broker answers for its zone */
	ENVELOPE_ECHO_REPLY = 4,
};

struct envelope {
	uint32_t kind;	 /* enum envelope_kind */
	uint32_t sender; /* its address in the network */
	uint16_t sender_port, port;
	uint8_t token[ROSTER_TOKEN_BYTES];
};

_Static_assert(sizeof(struct envelope) == 28, "running brokers read it");

struct envelope envelope_address(const struct roster *roster, const struct roster_peer *to,
				 enum envelope_kind kind, uint16_t sender_port, uint16_t port);

/* Returns the member that it proves to be from, or NULL. It must be of a kind that comes that way.
 */
const struct roster_peer *envelope_open(const struct roster *roster, const void *bytes,
					size_t length, bool is_stream, struct envelope *envelope);

#endif
