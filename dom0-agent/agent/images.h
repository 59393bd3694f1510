/* Finds the image for a new zone, and keeps removals from taking one that a zone uses. */
#ifndef ALCOVE_AGENT_IMAGES_H
#define ALCOVE_AGENT_IMAGES_H

#include "agent/request.h"

/*
 * Returns the answer of "alcove-image resolve", having pulled the image as the policy says, or
 * NULL. On success no image can be removed until images_release(): register the zone first.
 */
cJSON *images_acquire(const char *name, const char *pull_policy, const struct request *request,
		      struct error *error);
void images_release(void);

/* Runs "rm NAME" or "prune", naming every image that a zone uses as one to keep. */
cJSON *images_remove(cJSON *words, struct error *error);

#endif
