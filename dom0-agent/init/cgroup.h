/* A container's cgroup, which init itself stays out of. */
#ifndef ALCOVE_INIT_CGROUP_H
#define ALCOVE_INIT_CGROUP_H

#include <sys/types.h>

#include "lib/error.h"
#include "lib/spec.h"

/* Each returns the folder's descriptor. */
int cgroup_create(uint32_t container, const struct spec *spec, struct error *error);
int cgroup_open_of(pid_t pid, struct error *error);

uint64_t cgroup_oom_kills(int cgroup);
struct alcove_usage cgroup_usage(int cgroup);

#endif
