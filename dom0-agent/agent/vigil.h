/* Something that is awaited on behalf of one run. */
#ifndef ALCOVE_AGENT_VIGIL_H
#define ALCOVE_AGENT_VIGIL_H

#include "agent/zone.h"

struct vigil {
	struct zone *zone;
	uint64_t serial;
	int fd;
	uint64_t began_ms;
	unsigned int failures; /* in a row, of what it watches */
};

/*
 * Takes over fd. Once that is readable, work gets a thread and the vigil: it frees that, closes its
 * descriptor and drops its reference to the zone. Needs the zone's lock.
 */
int vigil_keep(struct zone *zone, int fd, void *(*work)(void *vigil), struct error *error);

/* The same, for another try. */
int vigil_keep_after(unsigned int failures, struct zone *zone, int fd, void *(*work)(void *vigil),
		     struct error *error);

/* Takes the zone's lock, and says whether that run is still going. */
bool vigil_lock_and_check(const struct vigil *vigil);

#endif
