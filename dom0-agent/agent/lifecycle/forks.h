/*
 * Zones that go on from where another was. A fork is a snapshot that is never named, and whose
 * memory stays in the hypervisor.
 */
#ifndef ALCOVE_AGENT_LIFECYCLE_FORKS_H
#define ALCOVE_AGENT_LIFECYCLE_FORKS_H

#include "agent/zone/zone.h"

#define FORKS_MAX 256

/* The zones that are asked for. */
struct brood {
	int64_t count;
	const char *name;     /* or NULL; of several, each gets a dash and its number too */
	const cJSON *publish; /* or NULL */
	int client_fd;
	cJSON *ids; /* an array, to which they are added once all of them run */
};

/* These two need the zone's lock, and let go of it. If one copy fails, none is left. */
int forks_make(struct zone *zone, const struct brood *brood, struct error *error);
int forks_take_snapshot(struct zone *zone, const char *name, int client_fd, struct error *error);

int forks_restore(const char *name, const struct brood *brood, struct error *error);

#endif
