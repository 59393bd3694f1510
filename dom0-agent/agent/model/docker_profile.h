/* Seccomp profiles as Docker's users write them: OCI's, with rules that depend on the container. */
#ifndef ALCOVE_AGENT_MODEL_DOCKER_PROFILE_H
#define ALCOVE_AGENT_MODEL_DOCKER_PROFILE_H

#include "base/json.h"
#include "protocol/spec.h"

/* Checks the profile, and adds its program for a container with those capabilities. */
int docker_profile_add(const cJSON *profile, uint64_t capabilities, struct spec *spec,
		       struct error *error);

#endif
