/*
 * The pages that every copy of a template touches as it starts, which are filled in ahead of time.
 *
 * Those that it only reads are mapped read-only. If one still is when the copy ends or idles, it is
 * known to hold just what the template holds, and is kept as a spare for a later copy. The set is
 * fixed by one copy with no workload, so that what a zone is given says nothing of another one.
 */
#ifndef HYPERVISOR_ZONE_WORKING_SET_H
#define HYPERVISOR_ZONE_WORKING_SET_H

#include "base/lock.h"

#define WORKING_SET_BLOCKS 32 /* of 128 pages */

struct working_set {
	bool has_warm_up; /* atomic */
	struct lock lock; /* the rest */
	unsigned count;
	struct working_page *blocks[WORKING_SET_BLOCKS];
};

struct zone;

/* With the copy's memory lock held, one bounded step each. True when there is no more to do. */
bool working_set_prefill(struct zone *copy);
bool working_set_hand_back(struct zone *copy);

/* Adds a page that the warm-up copy touched, if there is room. */
void working_set_learn(struct zone *warm_up, gpa_t address, bool is_read_only);

/* One of each page, as a bounded step. True if the template had any. */
bool working_set_drop_spares(struct zone *template);

void working_set_free(struct working_set *set);

#endif
