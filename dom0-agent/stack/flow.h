/*
 * One TCP connection of a zone's (RFC 9293), translated to calls on a socket.
 *
 * What comes for the zone is only peeked at, straight into the zone's buffers. It stays in the
 * socket until it is acknowledged, so that it can be sent again and is copied just once. What the
 * zone sends goes straight into the socket, and waits here only if that is full. The link has no
 * congestion and seldom loses a frame, so there is no slow start, no reassembly and no SACK.
 */
#ifndef ALCOVE_STACK_FLOW_H
#define ALCOVE_STACK_FLOW_H

#include "stack/cable.h"
#include "stack/frame.h"

/* As long as Linux delays an ACK. */
#define FLOW_TICK_MS 40

/* What all of a zone's flows have in common. */
struct flow_pool {
	size_t unsent_bytes;
	struct tuple in_dialogue; /* its first request was one segment, as the next one's will be */
	bool is_ending;		  /* the zone would be rid of all that it has yet to send */
};

enum flow_phase {
	FLOW_DIALLING, /* the zone's SYN waits for the broker */
	FLOW_GREETING, /* our SYN waits for the zone */
	FLOW_OPEN,
	FLOW_OVER, /* it may still owe the zone a reset */
};

struct flow {
	struct tuple tuple;
	struct flow_pool *pool;
	enum flow_phase phase;
	bool is_inbound;
	bool has_had_turn; /* the zone has spoken, and the peer has answered */
	bool is_queued;	   /* its SYN is not to be sent yet */
	uint16_t greeting_ticks;
	int fd, mate_fd; /* see wire.h; or -1 */
	uint32_t news;	 /* enum wire_news, for the owner to take */
	bool owes_ack, owes_probe, owes_reset, owes_receipt;
	uint8_t late_acks; /* segments whose ACK waits for the answer, or the next tick */

	struct {
		uint32_t acknowledged, next, highest, window;
		uint32_t recovery_end; /* losses before this have been dealt with */
		uint32_t undiscarded;  /* acknowledged, and still in the socket */
		uint16_t max_bytes;
		uint8_t scale, repeated_acks, retries;
		uint16_t idle_ticks;
		bool is_readable, is_bulky, must_seek;
		bool has_more_than_it_shows; /* a short read may not have emptied the socket */
		bool has_fin;		     /* it is the last before highest */
		bool is_broken;		     /* what can be read ends with a reset */
	} in;

	struct {
		uint32_t expected;
		uint8_t scale;
		uint8_t segments,
			lone_turns; /* since the peer spoke; and turns of just one, in a row */
		bool has_fin, is_shut;
		struct byte_queue unsent;
	} out;
};

/* From the zone's SYN, or with NULL for a client of the zone's. */
void flow_init(struct flow *flow, struct flow_pool *pool, struct tuple tuple,
	       const struct segment *syn);

/* These take the descriptors over. */
void flow_attach(struct flow *flow, int fd, int mate_fd);
void flow_change_socket(struct flow *flow, int fd);

/* For a client of the zone's whose turn has come, perhaps not for the first time. */
void flow_call_anew(struct flow *flow);

/* False if the segment belongs to another connection, and should get a reset. */
bool flow_hear(struct flow *flow, const struct segment *segment, struct buffers *payload);

/* The events to watch its socket for, as edges. Stale ones do no harm. */
uint32_t flow_wanted_events(const struct flow *flow);
void flow_note_events(struct flow *flow, uint32_t events);

/* The far end is lost. The zone gets as much of what came as it has room for, and a reset. */
void flow_break(struct flow *flow);

/* The zone is lost, or has forgotten the connection. */
void flow_abandon(struct flow *flow);

/* Gives the zone one segment at most. False if the cable has no room. */
bool flow_has_words(const struct flow *flow);
bool flow_speak(struct flow *flow, struct cable *cable);

/* Every FLOW_TICK_MS after anything has happened, for as long as it returns true. */
bool flow_tick(struct flow *flow);

/* Frees what it holds, but for the descriptors. */
void flow_clear(struct flow *flow);

/* Answers a segment that no flow takes, if there is room. */
void flow_refuse(struct cable *cable, const struct frame *frame);

#endif
