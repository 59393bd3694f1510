/*
 * Delayed acknowledgements, which libslirp lacks. It answers each short request with a bare ACK,
 * which costs the zone an interrupt, though the reply that soon follows says the same.
 */
#ifndef ALCOVE_GATEWAY_STACK_HELD_ACK_H
#define ALCOVE_GATEWAY_STACK_HELD_ACK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define HELD_ACK_BYTES 64
/* A quarter of Linux's own, since a sender without TCP_NODELAY may be waiting for it. */
#define HELD_ACK_DELAY_MS 10

/* Starts zeroed. */
struct held_ack {
	size_t length; /* 0: none */
	uint64_t due_ms;
	uint8_t frame[HELD_ACK_BYTES];
};

/*
 * Sees each frame for the zone, and returns true if it keeps it. It drops what it held if the frame
 * takes its place. may_wait says that the frame answers a short one from the zone.
 */
bool held_ack_offer(struct held_ack *held, const uint8_t *frame, size_t length, bool may_wait);

#endif
