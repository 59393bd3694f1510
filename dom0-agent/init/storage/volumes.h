/* A container's volumes and host directories. */
#ifndef ALCOVE_INIT_STORAGE_VOLUMES_H
#define ALCOVE_INIT_STORAGE_VOLUMES_H

#include "base/error.h"
#include "protocol/spec.h"

/* In init, once the container's root is there: mounts their devices, out of its sight. */
int volumes_mount(const struct spec *spec, struct error *error);

/*
 * In the container, inside its root: puts them, and each tmpfs, in their places. The spec's order
 * lets one lie within another.
 */
int volumes_attach(const struct spec *spec, struct error *error);

/* The container's first process calls this before it enters its root. */
void volumes_keep_in_reach(const struct spec *spec);

/* In init, once the container has ended. Nothing can write to them afterwards. */
int volumes_flush(struct error *error);

#endif
