/*
 * A suspended zone is one whose folder has a state that is not empty. The VMM keeps that true
 * (VMM_SUSPENSION), so whatever dies at whatever moment, the zone runs or can be resumed. These
 * need the zone's lock, and let go of it while they wait.
 */
#ifndef ALCOVE_AGENT_LIFECYCLE_SUSPENSION_H
#define ALCOVE_AGENT_LIFECYCLE_SUSPENSION_H

#include "agent/zone/zone.h"

/* flags is 0 or VMM_IF_ALONE. */
int suspension_begin(struct zone *zone, uint32_t flags, struct error *error);

/* Returns once the zone is neither suspended, nor being saved or restored. client_fd may be -1. */
int suspension_end(struct zone *zone, int client_fd, struct error *error);

/* Before a request that needs the zone: the same, but it wakes only one that has --idle-suspend. */
int suspension_attend(struct zone *zone, int client_fd, struct error *error);

#endif
