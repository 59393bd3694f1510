/*
 * Compiles an OCI seccomp profile, so that a zone's init need only load the program. Docker's users
 * write the same format, with rules that depend on the container.
 */
#ifndef ALCOVE_AGENT_MODEL_SECCOMP_PROFILE_H
#define ALCOVE_AGENT_MODEL_SECCOMP_PROFILE_H

#include "base/schema.h"
#include "protocol/spec.h"

extern const struct field seccomp_profile_argument_fields[];

int seccomp_profile_add(const cJSON *profile, struct spec *spec, struct error *error);

/* Checks the profile, and adds its program for a container with those capabilities. */
int docker_profile_add(const cJSON *profile, uint64_t capabilities, struct spec *spec,
		       struct error *error);

#endif
