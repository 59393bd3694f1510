/*
 * Snapshots on dom0's disk: a folder each, named as the user did, with a zone's state, links to
 * what store_bequeath() shares, and a record with checksums of those. A fork uses such a folder
 * too, for a moment. A folder whose name starts with a dot is debris. Nothing here needs a lock.
 */
#ifndef ALCOVE_AGENT_ZONE_SNAPSHOTS_H
#define ALCOVE_AGENT_ZONE_SNAPSHOTS_H

#include "agent/zone/zone.h"

#define SNAPSHOT_STATE_NAME "state"
#define scoped_opened __attribute__((cleanup(snapshots_close)))
#define NO_SNAPSHOT ((struct snapshot){.folder = -1})

struct snapshot {
	int folder;
	char *draft_name; /* until it has a user's; closing it then removes it */
	cJSON *record;	  /* "config", "image" and "lineage" are those for a zone made from it */
};

/* Needs the zone's lock. Fails if name, which is NULL for a fork's, is taken. */
int snapshots_draft(const struct zone *zone, const char *name, struct snapshot *snapshot,
		    struct error *error);

/* Syncs all its files, and reads them for their checksums. */
int snapshots_finish(struct snapshot *snapshot, const char *name, struct error *error);

/* Reads them again. Fails with ESRCH if there is none of that name. */
int snapshots_open(const char *name, struct snapshot *snapshot, struct error *error);
void snapshots_close(struct snapshot *snapshot);

int snapshots_remove(const char *name, struct error *error);

/* For when the client that it was bound to has gone: removes it, unless it was unbound. */
int snapshots_abandon(const char *name, struct error *error);
int snapshots_unbind(const char *name, struct error *error);

/* Returns an array, sorted by name. One that cannot be read has an "error". */
cJSON *snapshots_list(void);

/* For a new agent. */
void snapshots_sweep(void);

#endif
