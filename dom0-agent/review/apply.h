/*
 * Writes the chosen changes to the host. Each file appears whole, or not at all, and one that has
 * been written is no longer a change. So the same command finishes one that was interrupted.
 */
#ifndef ALCOVE_REVIEW_APPLY_H
#define ALCOVE_REVIEW_APPLY_H

#include "review/review.h"

/* Sets is_done as it goes. When it succeeds, all of it is on the disk. */
int apply_changes(struct review *review, struct error *error);

#endif
