/* Holds the zone's word against the host's files. It looks at no path that the zone left out. */
#ifndef ALCOVE_REVIEW_COMPARE_H
#define ALCOVE_REVIEW_COMPARE_H

#include "review/review.h"

/* Fills in the rest of each item, and chooses the folders that the chosen ones need. */
int compare_with_host(struct review *review, struct error *error);

/* What of the zone's mode would be written: no set-id bit, and nothing of a device or socket. */
mode_t compare_wanted_mode(const struct item *item);

/* Whether the host's file is still the one that was compared. */
bool compare_still_holds(const struct review *review, const struct item *item);

#endif
