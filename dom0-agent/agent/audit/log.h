/*
 * The audit log on disk. Appending only writes, so a record outlives the agent at once. Committing
 * syncs the records and signs the head, after which they outlive a power cut and cannot be cut off
 * unnoticed.
 *
 * Its files are segments. Each is named after its first record, and sealed once it is full. A
 * snapshot lets them be read while they are being written.
 */
#ifndef ALCOVE_AGENT_AUDIT_LOG_H
#define ALCOVE_AGENT_AUDIT_LOG_H

#include <pthread.h>

#include "agent/audit/seal.h"
#include "base/line_reader.h"

#define scoped_segments __attribute__((cleanup(segments_release)))

struct segment_name {
	char text[32];
};

struct segment_name segment_name(uint64_t first);

struct segment {
	uint64_t first;
	uint64_t bytes;
	int fd;
};

/* Oldest first, as they were at one moment. Starts zeroed. */
struct segments {
	struct segment *each;
	size_t count;
};

int segments_open(int folder, struct segments *segments, struct error *error);
void segments_release(struct segments *segments);

/* Returns 0 to go on, or -1 with an error. */
typedef int line_visitor(void *context, const struct line_reader *reader, struct error *error);

/* Reads on from the descriptor's position. */
int segment_visit(const struct segment *segment, line_visitor *visit, void *context,
		  struct error *error);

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

/*
 * Returns the record's number. details may be NULL. What cannot be written is counted, is told once
 * writing works again, and has the number 0.
 */
uint64_t audit_log_append(struct audit_log *log, const struct subject *subject, const char *type,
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
