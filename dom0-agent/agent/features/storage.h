/*
 * What a run stores things on: the image's disk and the zone's own, its volumes, and the trees of
 * host directories that file servers give it. A server starts in the run's cgroup, and ends with
 * that. The trees of an engine's zone start empty, and gain each container's root and binds.
 */
#ifndef ALCOVE_AGENT_FEATURES_STORAGE_H
#define ALCOVE_AGENT_FEATURES_STORAGE_H

#include "agent/zone/zone.h"

struct claimant {
	const struct zone *zone;
	const char *owner;   /* the container's id */
	int mount_namespace; /* in which its paths hold */
};

/* mode is made of the flags in protocol/share.h. Returns the entry's name in the tree, or 0. */
uint32_t trees_add(const struct claimant *claimant, enum vmm_tree tree, const char *source,
		   uint32_t mode, struct error *error);

/* Takes out whatever no other container has. */
void trees_release(const struct zone *zone, const char *owner);

#endif
