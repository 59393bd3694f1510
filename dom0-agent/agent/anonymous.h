/*
 * Anonymous volumes. A name follows from its zone's id, so that the volume can be found when the
 * record is gone, and ends with a check, so that it is not mistaken for one that a user chose.
 */
#ifndef ALCOVE_AGENT_ANONYMOUS_H
#define ALCOVE_AGENT_ANONYMOUS_H

#include "base/json.h"

#define ANONYMOUS_NAME_LENGTH 64

struct anonymous_name {
	char text[ANONYMOUS_NAME_LENGTH + 1];
};

/* number is below ALCOVE_MAX_VOLUMES. */
struct anonymous_name anonymous_name(const char *zone_id, int number);

bool anonymous_is_name(const char *name);

/*
 * For a new zone: adds a mount for each VOLUME of the image's config that nothing is mounted on,
 * and names the volume of each mount that has only a target.
 */
int anonymous_add_volumes(cJSON *config, const cJSON *image, const char *zone_id,
			  struct error *error);

#endif
