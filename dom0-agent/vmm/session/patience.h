/*
 * How long a zone may take to boot, or to end. The wall clock would punish it for a slow host, so
 * only its own time counts, and what it gets done earns that back. Its time is not its own while
 * dom0 is serving it or short of something, and only partly while it must compete for a CPU.
 * A hostile zone can feign work, so there is a limit to how much of that is believed.
 */
#ifndef ALCOVE_VMM_PATIENCE_H
#define ALCOVE_VMM_PATIENCE_H

#include <stdbool.h>
#include <stdint.h>

#define PATIENCE_STEP_MS 250

/* The numbers only grow. */
struct patience_sample {
	uint64_t time_ms;
	uint64_t cpu_ms;
	uint64_t preemptions;
	uint64_t work_bytes;
	bool is_served;	 /* dom0 has a request of the zone's in hand */
	bool is_held_up; /* by a pause or a shortage, which the zone cannot feign */
};

struct patience {
	uint64_t limit_ms; /* 0: nothing is awaited */
	int64_t left_ms;
	uint64_t believable_bytes;
	struct patience_sample last;
};

struct patience patience_begin(uint64_t limit_ms, uint64_t believable_bytes,
			       struct patience_sample now);

/* Call it about every PATIENCE_STEP_MS. */
bool patience_lasts(struct patience *patience, struct patience_sample now);

#endif
