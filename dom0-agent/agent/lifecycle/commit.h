/* Makes an image of a zone. Its init sends a layer, which only alcove-image's jail reads. */
#ifndef ALCOVE_AGENT_LIFECYCLE_COMMIT_H
#define ALCOVE_AGENT_LIFECYCLE_COMMIT_H

#include "agent/features/images.h"
#include "agent/zone/zone.h"

struct commit {
	const char *name, *author, *message; /* each may be NULL */
	LIST_OF(const char *) changes;
	bool pauses;
};

/*
 * Needs the zone's lock, and lets go of it meanwhile. Returns a list of the one new image, or NULL.
 * command_seq is the audit record of the request.
 */
cJSON *commit_zone(struct zone *zone, const struct commit *commit, const struct caller *caller,
		   uint64_t command_seq, struct error *error);

/* Tells an errand what is no part of the zone's own files: its mounts, and its CA. */
int commit_add_omissions(const struct zone *zone, struct spec *spec, struct error *error);

#endif
