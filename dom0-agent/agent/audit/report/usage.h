/* The narrowest policy that allows what one zone used, from the audit log alone. */
#ifndef ALCOVE_AGENT_AUDIT_REPORT_USAGE_H
#define ALCOVE_AGENT_AUDIT_REPORT_USAGE_H

#include "agent/audit/record.h"

struct usage *usage_begin(const struct subject *zone);

/* Takes each line of the log, in order. */
void usage_take(struct usage *usage, const char *line);

/*
 * Frees it, and gives the result a "policy", and "notes" on what that may lack. config is the
 * zone's document; with NULL, the log's copy is used.
 */
void usage_end(struct usage *usage, const cJSON *config, cJSON *result);

#endif
