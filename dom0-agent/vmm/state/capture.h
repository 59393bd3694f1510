/*
 * Serves VMM_CAPTURE. Init first freezes the workload, so that no copy runs an instruction of it
 * before it has its own random state, clock and identity. Then a thread stills the machine, saves
 * it, and keeps the machine's lock for as long as the agent wants the zone held.
 */
#ifndef ALCOVE_VMM_STATE_CAPTURE_H
#define ALCOVE_VMM_STATE_CAPTURE_H

#include "vmm/session/session.h"

/* Takes over the descriptors, unless it fails. The answer goes to the first. */
int capture_begin(struct session *session, int *agent, int fds[1 + DISK_MAX_LAYERS], uint32_t flags,
		  struct error *error);

/* Returns false if init was not asked. failure is empty if the workload is frozen. */
bool capture_take_report(struct session *session, const char *failure);

#endif
