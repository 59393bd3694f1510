/* What a launch needs for a zone's volumes and host directories. */
#ifndef ALCOVE_AGENT_LAUNCH_MOUNTS_H
#define ALCOVE_AGENT_LAUNCH_MOUNTS_H

#include "base/json.h"
#include "protocol/vmm.h"

/*
 * Opens the volumes, and starts the file server in the launch's cgroup, with which it ends. Needs
 * folder_fd and cgroup_fd. Call launch_mounts_close() whether or not this fails.
 */
int launch_mounts_open(const cJSON *config, struct vmm_launch *launch, struct error *error);

void launch_mounts_close(const struct vmm_mounts *mounts);

#endif
