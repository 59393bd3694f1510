/* Picks up where the last agent left off, whether it was stopped, was killed or lost power. */
#ifndef ALCOVE_AGENT_LIFECYCLE_RECOVERY_H
#define ALCOVE_AGENT_LIFECYCLE_RECOVERY_H

#include "base/error.h"

/*
 * Loads the stored zones and holds them against the hypervisor's list: adopts the runs that go on,
 * records those that ended, and restarts by policy. What cannot be read is listed as damaged.
 */
int recovery_run(const char *cgroup_folder, struct error *error);

#endif
