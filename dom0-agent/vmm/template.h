/*
 * The VMM's share of a template: its state (state/state.h), at the moment when init waits for
 * orders. One VMM boots a zone only to save that, and the VMM of each copy starts from it.
 */
#ifndef ALCOVE_VMM_TEMPLATE_H
#define ALCOVE_VMM_TEMPLATE_H

#include "vmm/session/session.h"

/* With no lock held. Waits until the zone is at rest, saves the devices, answers and exits. */
_Noreturn void template_become(struct session *session, bool has_booted, int snapshot_fd);

/* Before any vCPU runs. The session's orders are then ready to go. */
int template_restore(struct session *session, int fd, enum vmm_origin origin, struct error *error);

/* The same for a copy that is to become an image's template. */
int template_derive(struct session *session, int fd, int spec_fd, struct error *error);

#endif
