#include "vmm/session/patience.h"

#include <sys/param.h>

/* A second for each MiB. */
#define BYTES_PER_EARNED_MS 1024
/* However crowded the host, one part in this many of the time counts. */
#define MAX_STRETCH 10

struct patience patience_begin(uint64_t limit_ms, uint64_t believable_bytes,
			       struct patience_sample now)
{
	return (struct patience){limit_ms, (int64_t)limit_ms, believable_bytes, now};
}

static uint64_t own_time_ms(const struct patience *patience, struct patience_sample now)
{
	/* If this process could not run for longer than that, neither could the zone. */
	uint64_t passed_ms = MIN(now.time_ms - patience->last.time_ms, 2ULL * PATIENCE_STEP_MS);
	uint64_t cpu_ms = MIN(now.cpu_ms - patience->last.cpu_ms, passed_ms);
	bool is_excused = now.is_held_up || (now.is_served && patience->believable_bytes);

	/* One vCPU's wait is no excuse for another's running. */
	if (is_excused && cpu_ms < passed_ms / 2)
		return 0;
	if (now.preemptions != patience->last.preemptions)
		return MAX(cpu_ms, passed_ms / MAX_STRETCH);
	return passed_ms;
}

bool patience_lasts(struct patience *patience, struct patience_sample now)
{
	uint64_t believed =
		MIN(now.work_bytes - patience->last.work_bytes, patience->believable_bytes);

	patience->believable_bytes -= believed;
	patience->left_ms += (int64_t)(believed / BYTES_PER_EARNED_MS);
	patience->left_ms -= (int64_t)own_time_ms(patience, now);
	patience->left_ms = MIN(patience->left_ms, (int64_t)patience->limit_ms);
	patience->last = now;
	return patience->left_ms > 0;
}
