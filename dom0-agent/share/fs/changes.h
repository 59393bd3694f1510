/*
 * Turns the host's fanotify events into notices for the zone. An event only says where to look: the
 * names that it mentions are checked against the host as it is now, so merged and late events do
 * no harm. What is left of the history serves to raise the same events in the zone.
 */
#ifndef ALCOVE_SHARE_FS_CHANGES_H
#define ALCOVE_SHARE_FS_CHANGES_H

#include "share/fs/nodes.h"

/*
 * Reads all events that are waiting, and returns whether any was another process's. The zone knows
 * of what the server has just done to origin, but only as seen through that node's mount.
 */
bool changes_take(const struct node *origin);

/* As if the host had raised these events for the name. */
void changes_assume(struct node *folder, const char *name, uint64_t events);

/* Has the zone look the name up again, if it can have anything cached for it. */
void changes_correct_name(const struct node *folder, const char *name, bool was_known);

#endif
