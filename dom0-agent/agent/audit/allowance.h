/* How many more records something may cause: an hour's worth at most, which fills up evenly. */
#ifndef ALCOVE_AGENT_AUDIT_ALLOWANCE_H
#define ALCOVE_AGENT_AUDIT_ALLOWANCE_H

#include <stdbool.h>
#include <stdint.h>

#define MS_PER_HOUR 3600000.0

/* Starts zeroed, which is full. */
struct allowance {
	double full_ms; /* when it will be full again, by the monotonic clock */
};

/* Spends one record, unless that would use up more than that share of the whole. */
static inline bool allowance_spend(struct allowance *allowance, uint64_t per_hour, double share,
				   uint64_t now_ms)
{
	double now = (double)now_ms, cost_ms = MS_PER_HOUR / (double)per_hour;
	double spent_ms = allowance->full_ms > now ? allowance->full_ms - now : 0;

	if (spent_ms + cost_ms / 2 > share * MS_PER_HOUR)
		return false;
	allowance->full_ms = now + spent_ms + cost_ms;
	return true;
}

#endif
