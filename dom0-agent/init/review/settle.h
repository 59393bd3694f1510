/*
 * Makes paths of a review mount follow the host again, once their changes have been applied or
 * discarded. Their files leave the upper layer while the workload is frozen. One that is in use
 * cannot, so it stays, and if it was discarded it gets the host's contents through the view.
 */
#ifndef ALCOVE_INIT_REVIEW_SETTLE_H
#define ALCOVE_INIT_REVIEW_SETTLE_H

#include "init/review/walk.h"

/* A path as it was exported. */
struct verdict {
	char *path;
	uint64_t stamp;
	uint8_t kind; /* enum alcove_review_verdict */
};

/* Differs after any change to the step's file, whose status in the view is given. */
uint64_t settle_stamp(const struct walk_step *step, const struct stat *status);

/* Before the host's tree is written to. */
int settle_prepare(const struct layers *layers, struct error *error);

/* Reorders the verdicts. */
int settle_mount(const struct layers *layers, struct verdict *verdicts, size_t count,
		 struct error *error);

/* For init too, since whoever froze the workload may be killed. */
void settle_thaw(void);

/* Freezes the workload, but not the calling child of init's. Returns false if that takes too long.
 */
bool settle_freeze(void);

#endif
