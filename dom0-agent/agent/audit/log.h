/*
 * The audit log on disk. Appending only writes, so a record outlives the agent at once. Committing
 * syncs the records and signs the head, after which they outlive a power cut and cannot be cut off
 * unnoticed.
 *
 * A snapshot lets it be read while it is being written.
 */
#ifndef ALCOVE_AGENT_AUDIT_LOG_H
#define ALCOVE_AGENT_AUDIT_LOG_H

#include <pthread.h>

#include "agent/audit/seal.h"
#include "agent/audit/segments.h"

struct audit_log {
	/* These never change. */
	int folder;
	EVP_PKEY *key;
	uint64_t max_bytes;
	uint64_t recovered_count; /* records that the last agent wrote and did not live to sign */

	pthread_mutex_t commit_lock; /* taken before the other */
	uint64_t committed_seq;	     /* under both locks, or read under either */

	pthread_mutex_t lock; /* no other is taken under it */
	struct seal extent;
	uint64_t segment; /* the number that names the one being written */
	uint64_t lost_count, lost_and_told_count;
};

/*
 * Takes up the log in the state folder, or begins one. Damage never fails this: the chain goes on
 * from what was last signed, so that the damage stays to be found.
 */
int audit_log_open(struct audit_log *log, const char *state_folder, uint64_t max_bytes,
		   struct error *error);
void audit_log_close(struct audit_log *log);

/* details may be NULL. What cannot be written is counted, and told once writing works again. */
void audit_log_append(struct audit_log *log, const struct subject *subject, const char *type,
		      const cJSON *details);

/* Also starts a new segment when one is full, and removes the oldest. */
int audit_log_commit(struct audit_log *log, struct error *error);

struct audit_counts {
	uint64_t records, uncommitted, lost;
};

struct audit_counts audit_log_count(struct audit_log *log);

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
