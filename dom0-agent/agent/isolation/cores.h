/*
 * Whole cores for one cgroup. It becomes a cpuset partition, so dom0's kernel moves every other
 * process off them, and keeps the books across a restart of the agent.
 */
#ifndef ALCOVE_AGENT_ISOLATION_CORES_H
#define ALCOVE_AGENT_ISOLATION_CORES_H

#include <sched.h>
#include <stdint.h>

#include "base/error.h"

/* From the top of those that are free, and never the first CPU's core. cpus is /sys's folder. */
int cores_choose(int cpus, const cpu_set_t *free_cpus, uint32_t threads, cpu_set_t *chosen,
		 struct error *error);

/* name is that of a zone's cgroup. */
int cores_take(const char *name, const cpu_set_t *chosen, struct error *error);
void cores_give_back(const char *name);

/* Those that no partition has. */
cpu_set_t cores_list_free(void);

#endif
