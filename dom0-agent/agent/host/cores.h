/*
 * What "--isolation dedicated" takes from the host: cores, and ways of the cache, that no other
 * zone runs in. dom0's kernel keeps the books of both, so they hold across a restart of the agent.
 *
 * A zone's cgroup becomes a cpuset partition, so that every other process is moved off its cores.
 * Its ways come through resctrl, from the low end, and everything else keeps all that lies above
 * them, since a mask may have no gaps.
 */
#ifndef ALCOVE_AGENT_HOST_CORES_H
#define ALCOVE_AGENT_HOST_CORES_H

#include <sched.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

/* For the cgroup of that zone, before anything runs in it. After a failure too, withdraw it. */
int dedicated_grant(const char *id, uint32_t vcpus, struct error *error);

/* Does nothing for a zone that has none. */
void dedicated_withdraw(const char *id);

/* From the top of those that are free, and never the first CPU's core. cpus is /sys's folder. */
int cores_choose(int cpus, const cpu_set_t *free_cpus, uint32_t threads, cpu_set_t *chosen,
		 struct error *error);

/* root is resctrl's folder. */
bool cache_share_is_possible(int root);

/* As large a part of the ways as the cores are of the host's. */
int cache_share_take(int root, const char *name, const cpu_set_t *cores, int host_cpus,
		     struct error *error);

void cache_share_give_back(int root, const char *name);

#endif
