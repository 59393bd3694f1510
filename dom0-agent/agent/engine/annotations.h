/* The config of the zone that a bundle makes, from its annotations and its resources. */
#ifndef ALCOVE_AGENT_ENGINE_ANNOTATIONS_H
#define ALCOVE_AGENT_ENGINE_ANNOTATIONS_H

#include <alcove/hypercall.h>

#include "agent/model/types.h"

/* Where a first container is in dom0. */
struct engine_place {
	const char *cgroup;
	pid_t stand_in;
};

/* The bundle has passed its check. name may be NULL. Returns NULL on failure. */
struct zone_config *annotations_make_config(const cJSON *bundle, const char *name,
					    struct engine_place place,
					    const struct alcove_host_info *info,
					    struct error *error);

#endif
