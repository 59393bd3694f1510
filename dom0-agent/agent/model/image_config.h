/* The config of an image that is made from a zone, by Docker's rules for commit. */
#ifndef ALCOVE_AGENT_MODEL_IMAGE_CONFIG_H
#define ALCOVE_AGENT_MODEL_IMAGE_CONFIG_H

#include "agent/model/types.h"

/*
 * Returns a new object: the image's own, with what the zone's config overrides. What a start adds,
 * such as placeholders and the CA's variables, is in neither.
 */
cJSON *image_config_of_zone(const struct zone_config *config, const struct image *image);

/* Applies one instruction of a Dockerfile. sets_command starts false, and lasts over a list. */
int image_config_change(cJSON *settings, const char *line, bool *sets_command, struct error *error);

#endif
