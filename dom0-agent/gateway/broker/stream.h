/* One TCP connection of a zone's, as those who find it a far end see it. */
#ifndef ALCOVE_GATEWAY_BROKER_STREAM_H
#define ALCOVE_GATEWAY_BROKER_STREAM_H

#include "gateway/broker/policy.h"
#include "gateway/broker/relay.h"
#include "gateway/broker/seats.h"
#include "gateway/wire.h"

struct stream {
	TAILQ_ENTRY(stream) link;
	enum {
		DIALLING,
		ASKING_PROXY,
		AWAITING_STACK,
		OPEN
	} phase;
	struct tuple tuple;
	struct seat seat;
	bool is_inbound;
	bool wants_turn; /* it has work that no edge will announce */
	uint64_t due_ms; /* or it will have then; 0 for never */
	struct destination destination;
	enum verdict verdict;
	bool had_tls_to_open; /* under that name, when it was judged */
	bool is_recorded;
	bool is_reset_by_zone;
	struct interception *interception; /* which then carries it, and not the relay */
	struct relay_end zone, remote;
	struct greeting greeting;
	size_t syn_length;
	uint8_t syn[WIRE_MAX_SYN_BYTES];
};

/* It has no far end yet. NULL at a limit, which has then left a denial. */
struct stream *stream_add(struct tuple tuple, const struct destination *destination,
			  enum verdict verdict);
struct stream *stream_find(struct tuple tuple);

/* Holds what the zone will say to the name that allowed it. */
void stream_expect_greeting(struct stream *stream);

/*
 * Once remote.fd is a connected stream socket: answers the zone's SYN, or calls the zone if it is
 * inbound. Only a TCP socket can carry a reset, or be handed over. The stream may end here.
 */
void stream_open(struct stream *stream);

/* One that was never opened is refused. */
void stream_end(struct stream *stream, bool is_reset);

#endif
