/* What a bundle's container sees of the world. Runs in its first process, like rootfs_build(). */
#ifndef ALCOVE_INIT_STORAGE_BUNDLE_ROOT_H
#define ALCOVE_INIT_STORAGE_BUNDLE_ROOT_H

#include "protocol/spec.h"

int bundle_root_build(const struct spec *spec, struct error *error);

#endif
