/* For other verbs that need to know of a zone's changes. */
#ifndef ALCOVE_CLI_VERBS_REVIEW_H
#define ALCOVE_CLI_VERBS_REVIEW_H

#include "base/error.h"

/* Has them written to the audit log, and shows nothing. */
int review_note_changes(const char *zone, struct error *error);

#endif
