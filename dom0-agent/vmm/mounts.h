/* The devices for volumes and for served trees. */
#ifndef ALCOVE_VMM_MOUNTS_H
#define ALCOVE_VMM_MOUNTS_H

#include "protocol/vmm_start.h"
#include "vmm/machine.h"

/* Before the boot. fail ends the zone, should its file server end. */
int mounts_plug(struct machine *machine, const struct vmm_settings *settings,
		void (*fail)(const struct error *error), struct error *error);

#endif
