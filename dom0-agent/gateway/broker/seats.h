/*
 * Which TCP connections count against the limit. One that a side has closed may stay half open for
 * ever, as in a client's pool, so at the limit it is set aside, and counts again only if it is
 * used. This has no I/O.
 */
#ifndef ALCOVE_GATEWAY_BROKER_SEATS_H
#define ALCOVE_GATEWAY_BROKER_SEATS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

#define SEATS_MAX_ASIDE 1024
/* For one that may still be waiting for its answer, or sending. */
#define SEATS_PATIENCE_MS 5000

enum closer {
	CLOSED_BY_NOBODY,
	CLOSED_BY_ZONE,
	CLOSED_BY_PEER,
};

struct seat {
	TAILQ_ENTRY(seat) link;
	void *owner;
	enum closer closer;
	bool is_aside, was_used_half_open;
	uint64_t used_ms;
};

struct seats {
	TAILQ_HEAD(, seat) each;
	uint64_t counted, aside;
	bool (*is_delivering)(const void *owner); /* then it is in use, however slow its reader */
	void (*evict)(void *owner);		  /* must lead to seats_leave() */
};

/* False at the limit. If too many are aside, the longest idle are evicted. */
bool seats_take(struct seats *seats, struct seat *seat, uint64_t limit, uint64_t now_ms);

void seats_note(struct seats *seats, struct seat *seat, enum closer closer, bool was_used,
		uint64_t now_ms);

void seats_leave(struct seats *seats, struct seat *seat);

#endif
