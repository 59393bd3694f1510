/*
 * What the user has seen of a zone's changes. A path that was within a look may be applied only as
 * it was then, and one that was discarded not at all. The file is a version and then a log, in
 * which the latest line about a path holds. Lines that refuse come before those that allow, so a
 * log that is cut short refuses more and never less.
 */
#ifndef ALCOVE_REVIEW_SHOWN_H
#define ALCOVE_REVIEW_SHOWN_H

#include "review/review.h"

/* Before and after the chosen changes are printed, since their reader may leave halfway. */
int shown_begin_look(int fd, const struct review *review, struct error *error);
int shown_end_look(int fd, const struct review *review, struct error *error);

/*
 * Makes a conflict of each chosen change that differs from what was shown, on either side, and
 * remarks on those that the zone no longer has.
 */
int shown_check(int fd, struct review *review, struct error *error);

/* Before init has its verdicts, which are by the items' numbers. */
int shown_settle(int fd, const struct review *review, const uint8_t *verdicts, struct error *error);

/* Only once the user has dealt with everything: that nothing remains is the zone's word. */
void shown_forget(int fd);

#endif
