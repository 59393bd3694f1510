/*
 * What alcove-oci and the agent must read alike in a bundle: its "resources", as the files of
 * cgroup v2, and its mounts.
 */
#ifndef ALCOVE_PROTOCOL_OCI_BUNDLE_H
#define ALCOVE_PROTOCOL_OCI_BUNDLE_H

#include "base/json.h"

#define RESOURCES_CPU_PERIOD_US 100000

/* Returns an object of file names and values. What is missing or 0 is left out. */
cJSON *resources_list_files(const cJSON *resources);

/* Whether the file belongs to that controller, such as "cpu". */
bool resources_is_file_of(const char *file, const char *controller);

bool oci_mount_has_option(const cJSON *mount, const char *option);
bool oci_mount_is_bind(const cJSON *mount);
bool oci_mount_is_recursive(const cJSON *mount);
bool oci_mount_is_read_only(const cJSON *mount);

/* The tmpfs that an engine binds on /dev/shm, to share it in a pod. A zone keeps its own. */
bool oci_mount_is_engine_shm(const cJSON *mount);

#define OCI_CRI "io.kubernetes.cri." /* starts the annotations that containerd adds */

/* Whether it is the first container of a pod. */
bool oci_is_sandbox(const cJSON *bundle);

/* Whether the annotations put the gateway in place of the engine's network. */
bool oci_asks_for_gateway(const cJSON *bundle);

/* In the stand-in of such a container: a listener for all calls to its addresses. */
#define OCI_CALLERS_FD 4

#endif
