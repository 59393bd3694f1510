/*
 * Ways of the last-level cache for some cores alone, through resctrl. Shares are taken from the low
 * end, and everything else keeps all that lies above them, since a mask may have no gaps.
 */
#ifndef ALCOVE_AGENT_ISOLATION_CACHE_SHARE_H
#define ALCOVE_AGENT_ISOLATION_CACHE_SHARE_H

#include <sched.h>
#include <stdbool.h>

#include "base/error.h"

/* root is resctrl's folder. */
bool cache_share_is_possible(int root);

/* As large a part of the ways as the cores are of the host's. */
int cache_share_take(int root, const char *name, const cpu_set_t *cores, int host_cpus,
		     struct error *error);

void cache_share_give_back(int root, const char *name);

#endif
