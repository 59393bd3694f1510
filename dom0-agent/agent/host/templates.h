/*
 * Booted kernels, frozen, from which zones are copied: one for each size in recent use. They live
 * in the hypervisor for as long as this agent or one of their copies does.
 *
 * One thread makes one at a time. It boots a kernel, freezes it, and has a first copy show which
 * pages a start needs. Both of those VMMs run nothing but Alcove's own code.
 */
#ifndef ALCOVE_AGENT_HOST_TEMPLATES_H
#define ALCOVE_AGENT_HOST_TEMPLATES_H

#include "agent/model/types.h"

#define TEMPLATES_MAX 6

/* Begins to make the default size's template, in a thread of its own. */
void templates_start(void);

/* Waits if that very template is being made. Hold no lock over it. */
void templates_await(struct zone_size size);

/*
 * Gives descriptors that are to be closed, and never waits. Returns false if the zone must boot
 * instead; its template is then made in the background.
 */
bool templates_open(struct zone_size size, struct vmm_template *template);

/* Waits until none is being made, so that the hypervisor's counts are steady. */
void templates_settle(void);

#endif
