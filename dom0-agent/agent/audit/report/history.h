/*
 * Sums up one zone's records, in bounded memory, and notes where the log lacks some of them. The
 * result is the report as JSON, which docs/audit.md describes.
 */
#ifndef ALCOVE_AGENT_AUDIT_REPORT_HISTORY_H
#define ALCOVE_AGENT_AUDIT_REPORT_HISTORY_H

#include "agent/audit/record.h"

struct history *history_begin(const struct subject *zone);

/* Takes each line of the log, whoever it is about, and whatever damage has made of it. */
void history_take(struct history *history, const char *line);

/* Adds to the report, and frees the history. damage is the log's first fault, or NULL. */
void history_end(struct history *history, const char *damage, cJSON *report);

#endif
