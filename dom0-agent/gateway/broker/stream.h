/* One TCP connection of a zone's, as those who find it a far end see it. */
#ifndef ALCOVE_GATEWAY_BROKER_STREAM_H
#define ALCOVE_GATEWAY_BROKER_STREAM_H

#include "gateway/broker/policy.h"
#include "gateway/broker/relay.h"
#include "gateway/broker/seats.h"
#include "protocol/wire.h"

struct stream {
	struct tuple tuple; /* first, as the key */
	TAILQ_ENTRY(stream) link, turn_link;
	enum {
		DIALLING,
		ASKING_PROXY, /* or a peer's broker */
		RELAYED,      /* the stack has one of a pair of sockets, and "zone" is the other */
		HANDING_OVER, /* until the stack says that it has changed to the far end's */
		HANDED_OVER,
	} phase;
	struct seat seat;
	bool is_inbound;
	bool wants_turn; /* it has work that no edge will announce */
	uint64_t due_ms; /* or it will have then; 0 for never */
	struct destination destination;
	enum verdict verdict;
	bool had_tls_to_open; /* under that name, when it was judged */
	bool is_recorded;
	struct interception *interception; /* which then carries it, and not the relay */
	struct relay_end zone, remote;
	struct greeting greeting;
	bool is_tcp;
	bool was_given_out; /* the far end's socket, whatever the stack has said since */
	uint64_t counted_in,
		counted_out; /* how much of what the socket has seen is in the ledger */
	bool has_zone_heard_end;
	/* The socket that the stack uses. Once it has left, the broker finishes in its place. */
	struct relay_end stack;
	bool is_left;
};

/*
 * It has no far end yet. A caller whose port is 0 gets one that is free. NULL at a limit, which has
 * then left a denial.
 */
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
