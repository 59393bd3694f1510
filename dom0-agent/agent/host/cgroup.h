/*
 * One cgroup per running VMM. Its vCPUs are threads in it. Its name is its zone's id, or an
 * absolute path: then its parent is a container engine's, has the controllers, and limits the CPU.
 */
#ifndef ALCOVE_AGENT_HOST_CGROUP_H
#define ALCOVE_AGENT_HOST_CGROUP_H

#include <sched.h>

#include "agent/model/types.h"

#define CGROUP_FOLDER "/sys/fs/cgroup/alcove"

int cgroup_prepare_host(struct error *error);

/* Returns the new cgroup's folder. It starts with whole CPUs, so that a fraction slows no boot. */
int cgroup_create(const char *name, struct zone_size size, struct error *error);

int cgroup_open(const char *name, struct error *error);
int cgroup_limit_cpus(const char *name, double cpus, struct error *error);

/* Returns 0 if the cgroup is gone. */
int64_t cgroup_cpu_usage_us(const char *name);

/* Kills whatever is still in it. One that is already gone is no error. */
int cgroup_remove(const char *name, struct error *error);

void cgroup_kill(const char *name);

/* Sets of CPUs, written as the kernel does: "0-3,8". A file that is not there is the empty set. */
cpu_set_t cpu_list_read(int dir, const char *path);

/* Returns text to be freed, with a newline, so that even the empty set is a write. */
char *cpu_list_format(const cpu_set_t *set);

#endif
