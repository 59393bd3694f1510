/* What one zone did, from the audit log alone, so that it can be told after the zone is gone. */
#ifndef ALCOVE_AGENT_AUDIT_REPORT_REPORT_H
#define ALCOVE_AGENT_AUDIT_REPORT_REPORT_H

#include "agent/audit/log.h"

/*
 * Finds the zone that last had the name, else the one whose id starts so. existing, which may be
 * NULL, is what the reference means among the zones that are there, and wins unless it was only
 * the start of an id.
 */
int report_find_zone(const struct audit_snapshot *snapshot, const char *reference,
		     const struct subject *existing, struct subject *zone, struct error *error);

/* Returns the report, unsigned, or NULL. It names damage to the log, which the key finds. */
cJSON *report_make(const struct audit_snapshot *snapshot, EVP_PKEY *key, const struct subject *zone,
		   const char *state, struct error *error);

#endif
