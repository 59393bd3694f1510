/* What alcove-oci and the agent must both know of a mount in a bundle. */
#ifndef ALCOVE_PROTOCOL_OCI_MOUNT_H
#define ALCOVE_PROTOCOL_OCI_MOUNT_H

#include "base/json.h"

bool oci_mount_has_option(const cJSON *mount, const char *option);
bool oci_mount_is_bind(const cJSON *mount);
bool oci_mount_is_recursive(const cJSON *mount);
bool oci_mount_is_read_only(const cJSON *mount);

/* The tmpfs that an engine binds on /dev/shm, to share it in a pod. A zone keeps its own. */
bool oci_mount_is_engine_shm(const cJSON *mount);

#endif
