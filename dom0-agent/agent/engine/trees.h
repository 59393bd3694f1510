/* Adds the roots and volumes of an engine's containers to what a running zone is served. */
#ifndef ALCOVE_AGENT_ENGINE_TREES_H
#define ALCOVE_AGENT_ENGINE_TREES_H

#include "agent/zone.h"

struct claimant {
	const struct zone *zone;
	const char *owner;   /* the container's id */
	int mount_namespace; /* in which its paths hold */
};

/* The tree's tag in the zone, which also names its mounter's socket in the zone's folder. */
const char *trees_tag(enum vmm_tree tree);

/* mode is made of the flags in protocol/share.h. Returns the entry's name in the tree, or 0. */
uint32_t trees_add(const struct claimant *claimant, enum vmm_tree tree, const char *source,
		   uint32_t mode, struct error *error);

/* Takes out whatever no other container has. */
void trees_release(const struct zone *zone, const char *owner);

#endif
