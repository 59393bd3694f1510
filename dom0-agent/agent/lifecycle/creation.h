/*
 * Makes zones, in two steps so that the request can be recorded between them, under the new zone's
 * id and before anything that the zone does.
 */
#ifndef ALCOVE_AGENT_LIFECYCLE_CREATION_H
#define ALCOVE_AGENT_LIFECYCLE_CREATION_H

#include "agent/features/images.h"
#include "agent/zone/snapshots.h"

/*
 * Checks the config against this host, gets its image, and reserves its name. Returns the zone as
 * zones_acquire() does, or NULL and leaves nothing.
 */
struct zone *creation_reserve(const struct zone_config *config, const struct caller *caller,
			      struct error *error);

/* Stores and lists it. After a failure nothing is left of it but the caller's reference. */
int creation_finish(struct zone *zone, bool is_to_start, struct error *error);

/* The same two steps for a zone that is to go on from a snapshot, or from a fork's draft of one. */
struct zone *creation_reserve_heir(const struct snapshot *snapshot, const char *name,
				   const cJSON *publish, struct error *error);
int creation_finish_heir(struct zone *zone, const struct snapshot *snapshot, struct error *error);

#endif
