/*
 * What a container sees of the world. Runs in its first process, in its new namespaces. It does
 * just what the spec lists, and knows neither Docker's defaults nor a bundle: the agent turns both
 * into the same fields.
 */
#ifndef ALCOVE_INIT_STORAGE_ROOTFS_H
#define ALCOVE_INIT_STORAGE_ROOTFS_H

#include "base/error.h"
#include "protocol/spec.h"

/* Enters the root, and sets up its mounts, names and sysctls. */
int rootfs_build(const struct spec *spec, struct error *error);

/* Whether its /proc/pressure is the kernel's own, as an engine or a nested one expects. */
bool rootfs_shows_whole_zone(const struct spec *spec);

#endif
