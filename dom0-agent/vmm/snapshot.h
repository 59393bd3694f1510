/* The VMM's share of a template: the devices' state, at the moment when init waits for orders. */
#ifndef ALCOVE_VMM_SNAPSHOT_H
#define ALCOVE_VMM_SNAPSHOT_H

#include "vmm/session/session.h"

/* With every vCPU parked. */
int snapshot_save(const struct session *session, int fd, struct error *error);

/* Before any vCPU runs. The session's orders are then ready to go. */
int snapshot_restore(struct session *session, int fd, struct error *error);

#endif
