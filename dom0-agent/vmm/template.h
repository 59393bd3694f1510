/* The whole life of a VMM whose zone is booted only to be frozen. */
#ifndef ALCOVE_VMM_TEMPLATE_H
#define ALCOVE_VMM_TEMPLATE_H

#include "vmm/session/session.h"

/* With no lock held. Waits until the zone is at rest, saves the devices, answers and exits. */
_Noreturn void template_become(struct session *session, int snapshot_fd);

#endif
