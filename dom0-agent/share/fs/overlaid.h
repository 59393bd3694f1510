/*
 * What a tree needs that lies under review mounts. To tell a conflict, init must know which came
 * first: the zone's change to a path, or the host's. So before the zone can see any change of the
 * host's, init is told the host's time, and notes what the zone has changed until then.
 */
#ifndef ALCOVE_SHARE_FS_OVERLAID_H
#define ALCOVE_SHARE_FS_OVERLAID_H

#include "share/fs/nodes.h"
#include "share/fs/request.h"

/* Before the notices for the host's events. */
void overlaid_note_events(void);

/* For each file that is described, whose changes may have come before its folder had a mark. */
void overlaid_note_file(const struct statx *status);

/* After a request. is_calm says that its answer may wait for the refresher. */
void overlaid_finish(struct request *request, bool is_calm);

/* The time for an ALCOVE_NOTICE_MOMENT that is being sent. */
uint64_t overlaid_take_moment(void);

void overlaid_stop(void);

#endif
