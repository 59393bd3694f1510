/*
 * The stand-in's own root: the container's root and binds, as the host holds them. Engines copy
 * files by entering the mount namespace of a container's process, and would otherwise land in
 * dom0's root. Making it also makes the mount points, which a zone cannot do in a read-only root.
 */
#ifndef ALCOVE_OCI_MIRROR_H
#define ALCOVE_OCI_MIRROR_H

#include "base/json.h"

/* Needs a mount namespace of its own. Nothing may be loaded from the root afterwards. */
int mirror_enter(const cJSON *bundle, struct error *error);

#endif
