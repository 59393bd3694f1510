/* What a container sees of the world. Runs in its first process, in its new namespaces. */
#ifndef ALCOVE_INIT_STORAGE_ROOTFS_H
#define ALCOVE_INIT_STORAGE_ROOTFS_H

#include "base/error.h"
#include "protocol/spec.h"

/* Enters the root, and sets up its mounts, names and sysctls. */
int rootfs_build(const struct spec *spec, struct error *error);

/* Does nothing if there is nothing in it. */
int rootfs_attach_run_folder(const struct spec *spec, struct error *error);

#endif
