/* Reading the audit log while it is being written. */
#ifndef ALCOVE_AGENT_AUDIT_SNAPSHOT_H
#define ALCOVE_AGENT_AUDIT_SNAPSHOT_H

#include "agent/audit/log.h"

#define scoped_snapshot __attribute__((cleanup(audit_snapshot_release)))

/* The log at one moment. Starts zeroed. */
struct audit_snapshot {
	struct segments segments;
	struct seal extent;
	uint64_t open_segment;
	char *seal_line; /* for all of it */
};

/* Commits too, so that no signature leaves the agent for records that a power cut could undo. */
int audit_log_snapshot(struct audit_log *log, struct audit_snapshot *snapshot, struct error *error);
int audit_snapshot_visit(const struct audit_snapshot *snapshot, line_visitor *visit, void *context,
			 struct error *error);
void audit_snapshot_release(struct audit_snapshot *snapshot);

#endif
