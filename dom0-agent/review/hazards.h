/* What a reviewer must not miss: a change that would run on the host, or hide itself or another. */
#ifndef ALCOVE_REVIEW_HAZARDS_H
#define ALCOVE_REVIEW_HAZARDS_H

#include "review/review.h"

/*
 * Returns what it is, or NULL, which says nothing of whether the change is safe. Needs to know
 * which items are left out.
 */
const char *hazards_find(const struct review *review, const struct item *item);

#endif
