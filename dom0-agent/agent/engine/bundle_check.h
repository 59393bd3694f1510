/* The members of an OCI config.json that Alcove knows: their types, and those that it refuses. */
#ifndef ALCOVE_AGENT_ENGINE_BUNDLE_CHECK_H
#define ALCOVE_AGENT_ENGINE_BUNDLE_CHECK_H

#include "base/json.h"

int bundle_check(const cJSON *bundle, struct error *error);

/* For the parts that come on their own, in an exec and in an update. */
int bundle_check_process(const cJSON *process, struct error *error);
int bundle_check_resources(const cJSON *resources, struct error *error);

#endif
