/*
 * What "changes" has shown since the zone's changes were last all dealt with. A path that was
 * within such a look may be applied only as it was then. The file is a version, and then a log of
 * pairs of digests: a path, and either what was shown for it or that all beneath it was looked at.
 */
#ifndef ALCOVE_REVIEW_SHOWN_H
#define ALCOVE_REVIEW_SHOWN_H

#include "review/review.h"

int shown_record(int fd, const struct review *review, struct error *error);

/* Makes a conflict of each chosen change that differs from what was shown. */
int shown_check(int fd, struct review *review, struct error *error);

#endif
