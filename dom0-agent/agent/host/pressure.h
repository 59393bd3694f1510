/*
 * Decides what to do while the pool is short, from nothing but the hypervisor's counts. Zones give
 * back their file cache first, the largest first. The hypervisor makes the ones that still grow
 * wait. If nothing comes back for long, the cause is the zone that has grown most since the pool
 * last had room; it is ended only if it is itself stuck, so nobody ends for another's use.
 */
#ifndef ALCOVE_AGENT_HOST_PRESSURE_H
#define ALCOVE_AGENT_HOST_PRESSURE_H

#include "agent/host/census.h"

/* What is remembered of the run in one slot. */
struct pressure_run {
	char id_prefix[LABEL_ID_LENGTH + 1];
	uint64_t calm_bytes;	/* resident, when the pool last had room */
	uint64_t trimmed_bytes; /* the least that it has had since it was last trimmed */
	uint64_t trimmed_ms;
	uint64_t faults, grew_ms;
};

/* Starts zeroed, but for the first three members. */
struct pressure {
	uint64_t pool_bytes;
	uint64_t tight_bytes; /* with less than this free, cache is taken back */
	uint64_t wait_ms;
	struct pressure_run runs[ALCOVE_MAX_ZONES];
};

typedef void pressure_action(const struct labelled_zone *zone);

/* Notes what the zones hold, as the measure of later growth. */
void pressure_note_calm(struct pressure *pressure, const struct census *census, uint64_t now_ms);

/* For a pool that is tight. Calls trim for some zones, and returns the cause to end, or NULL. */
const struct labelled_zone *pressure_respond(struct pressure *pressure, const struct census *census,
					     uint64_t free_bytes, uint64_t now_ms,
					     pressure_action *trim);

#endif
