/* How large a bundle's zone is. It cannot grow, and a pod's is made before its containers are
 * known. */
#ifndef ALCOVE_AGENT_ENGINE_SIZING_H
#define ALCOVE_AGENT_ENGINE_SIZING_H

#include <alcove/hypercall.h>

#include "base/json.h"

/* Adds the size to the config, unless the default will do. cgroup is the zone's own. */
void sizing_set(cJSON *config, const cJSON *bundle, const char *cgroup,
		const struct alcove_host_info *info);

#endif
