#include "agent/audit/snapshot.h"

#include <err.h>
#include <stdlib.h>

int audit_log_snapshot(struct audit_log *log, struct audit_snapshot *snapshot, struct error *error)
{
	struct error failure;

	pthread_mutex_lock(&log->lock);

	int result = segments_open(log->folder, &snapshot->segments, error);

	snapshot->extent = log->extent;
	snapshot->open_segment = log->segment;
	pthread_mutex_unlock(&log->lock);
	if (result)
		return -1;
	/* On a full disk, the log is needed most. */
	if (audit_log_commit(log, &failure))
		warnx("%s", failure.message);
	snapshot->seal_line = seal_sign(log->key, &snapshot->extent, error);
	return snapshot->seal_line ? 0 : -1;
}

int audit_snapshot_visit(const struct audit_snapshot *snapshot, line_visitor *visit, void *context,
			 struct error *error)
{
	const struct segments *segments = &snapshot->segments;

	for (size_t i = 0; i < segments->count; i++)
		if (segments->each[i].first >= snapshot->extent.first &&
		    segment_visit(&segments->each[i], visit, context, error))
			return -1;
	return 0;
}

void audit_snapshot_release(struct audit_snapshot *snapshot)
{
	segments_release(&snapshot->segments);
	free(snapshot->seal_line);
}
