/*
 * Turns what a helper has put in its spool into records. A helper may be subverted, so the file is
 * read and never mapped, and nothing in it is believed to be in range.
 */
#ifndef ALCOVE_AGENT_AUDIT_INTAKE_H
#define ALCOVE_AGENT_AUDIT_INTAKE_H

#include "agent/audit/log.h"
#include "protocol/spool.h"

#define MS_PER_HOUR 3600000.0

/* Starts zeroed, which is full. */
/* How many more records something may cause: an hour's worth at most, which fills up evenly. */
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

/* What is not taken waits in the spool, which goes on counting. */
enum intake_scope {
	INTAKE_NEWS,  /* events that were not recorded before, as far as the allowance goes */
	INTAKE_ROUND, /* also repeats, from half of the allowance; other news is only counted */
	INTAKE_ALL, /* the same, but repeats are free: for occasions that a zone cannot bring on */
};

/* One kind of event of one zone. Starts zeroed. */
struct intake {
	struct allowance allowance;
	uint64_t expected_count; /* events that a caller has brought on, which cost no allowance */
	uint64_t *fingerprints;	 /* of the event last recorded from each place */
};

struct intake_order {
	struct audit_log *log;
	const struct subject *subject;
	uint64_t per_hour;
	uint64_t now_ms;
	enum intake_scope scope;
};

/* Returns whether something is left waiting. */
bool intake_take(struct intake *intake, int spool_fd, enum spool_kind kind,
		 const struct intake_order *order);

/* For a new spool. The allowance stays as it is. */
void intake_forget_places(struct intake *intake);

/* Records that so many records of that type were not written. */
void intake_tell_omitted(const struct intake_order *order, const char *type, uint64_t count);

#endif
