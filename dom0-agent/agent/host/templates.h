/*
 * Booted kernels, frozen, from which zones are copied: one for each size in recent use, and one for
 * each image that is started often in such a size. They live in the hypervisor for as long as this
 * agent or one of their copies does.
 */
#ifndef ALCOVE_AGENT_HOST_TEMPLATES_H
#define ALCOVE_AGENT_HOST_TEMPLATES_H

#include "agent/model/types.h"

/* Begins to make the default size's template, in a thread of its own. */
void templates_start(void);

/* Waits if that size's template is being made. Hold no lock over it. */
void templates_await(struct zone_size size);

/*
 * Gives descriptors that are to be closed, and never waits. Returns false if the zone must boot
 * instead; its template is then made in the background. The image may be NULL. If not, the launch
 * has the zone's disks and mounts, and the spec is its first container's.
 */
bool templates_open(struct zone_size size, const struct image *image,
		    const struct vmm_launch *launch, const struct spec *spec,
		    struct vmm_template *template);

void templates_drop_removed_images(void);

/* Waits until none is being made, so that the hypervisor's counts are steady. */
void templates_settle(void);

/* How much of the pool those in the cache hold. */
uint64_t templates_bytes(void);

#endif
