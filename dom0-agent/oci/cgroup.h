/*
 * The engine's cgroup for a container. It holds the stand-ins, and a first container's has the zone
 * in a child, so that the CPU that it shows and limits is the workload's. json is the container's.
 */
#ifndef ALCOVE_OCI_CGROUP_H
#define ALCOVE_OCI_CGROUP_H

#include <sys/types.h>

#include "base/json.h"

#define CGROUP_ZONE_CHILD "zone"

/* Sets the container's "cgroup", and makes that unless systemd is to; then it also sets "unit". */
int cgroup_prepare(cJSON *json, const char *wanted, bool uses_systemd, struct error *error);

/* -1 if it is not there yet. */
int cgroup_open(const cJSON *json, const char *file, int flags);

/* Applies the limits that hold on the host: those of the CPU. */
int cgroup_limit(const cJSON *json, const cJSON *resources, struct error *error);

/* An array of the stand-ins' pids. */
cJSON *cgroup_list_processes(const cJSON *json);

int64_t cgroup_count_oom_kills(const cJSON *json);

/* Kills whatever is still in it. */
int cgroup_remove(const cJSON *json, struct error *error);

#endif
