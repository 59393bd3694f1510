/* The config of the zone that a bundle makes, from its annotations and its resources. */
#ifndef ALCOVE_AGENT_ENGINE_ANNOTATIONS_H
#define ALCOVE_AGENT_ENGINE_ANNOTATIONS_H

#include <alcove/hypercall.h>

#include "agent/model/types.h"

/* The bundle has passed its check. name may be NULL. Returns NULL on failure. */
struct zone_config *annotations_make_config(const cJSON *bundle, const char *name,
					    const char *cgroup, const struct alcove_host_info *info,
					    struct error *error);

#endif
