/* The config of the zone that a bundle makes, from its annotations and its resources. */
#ifndef ALCOVE_AGENT_ENGINE_ANNOTATIONS_H
#define ALCOVE_AGENT_ENGINE_ANNOTATIONS_H

#include "base/json.h"

/* params are those of container.create, with a checked bundle. NULL on failure. */
cJSON *annotations_make_config(const cJSON *params, uint32_t host_cpus, struct error *error);

#endif
