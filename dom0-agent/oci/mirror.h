/*
 * The stand-in's own root: the container's root and binds, as the host holds them. Engines copy
 * files by entering the mount namespace of a container's process, and would otherwise land in
 * dom0's root. Making it also makes the mount points, which a zone cannot do in a read-only root.
 */
#ifndef ALCOVE_OCI_MIRROR_H
#define ALCOVE_OCI_MIRROR_H

#include "base/json.h"

struct mirror {
	int root;
	cJSON *covered; /* by path, the descriptors of the places whose contents only the zone has
			 */
};

/* In a mount namespace of the caller's own. It makes every mount point, which the zone needs. */
int mirror_prepare(struct mirror *mirror, const cJSON *bundle, struct error *error);

/* Does the rest, and makes that the root. Nothing may be loaded from there afterwards. */
int mirror_enter(struct mirror *mirror, const cJSON *bundle, struct error *error);

#endif
