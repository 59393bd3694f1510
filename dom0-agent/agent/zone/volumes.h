/*
 * Volumes: one ext4 disk each, which outlives the zones that use it. dom0 never mounts one. A
 * volume is in use for as long as the config of any zone names it.
 */
#ifndef ALCOVE_AGENT_ZONE_VOLUMES_H
#define ALCOVE_AGENT_ZONE_VOLUMES_H

#include "agent/model/types.h"

/* With bytes 0 it has the default size, and one that exists is no error. labels may be NULL. */
int volumes_create(const char *name, uint64_t bytes, const cJSON *labels, struct error *error);

/* Makes those that a config names and that are missing. Its zone must be registered. */
int volumes_create_for(const struct zone_config *config, struct error *error);

/* Fails with EBUSY if a zone's config or a snapshot names it, or may. */
int volumes_remove(const char *name, struct error *error);

/* Removes those that were made for that zone, unless another or a snapshot names them. */
int volumes_remove_anonymous(const char *zone_id, struct error *error);

/* Removes the anonymous ones that nothing names, and adds them to an array as they were listed. */
int volumes_prune(bool takes_named, cJSON *removed, struct error *error);

/* Returns an array, sorted by name. */
cJSON *volumes_list(void);

/*
 * Returns the disk, locked for as long as any copy of the descriptor is open: for one writer, or
 * for any number of readers.
 */
int volumes_open(const char *name, bool is_read_only, struct error *error);

/* Changes whenever the volume is written. 0 if it is not there. */
uint64_t volumes_stamp(const char *name);

#endif
