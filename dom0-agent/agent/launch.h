/* Gets a VMM going for a zone: admission, a cgroup, and the files that it needs. */
#ifndef ALCOVE_AGENT_LAUNCH_H
#define ALCOVE_AGENT_LAUNCH_H

#include "agent/zone.h"

struct launch {
	bool is_errand;	 /* see struct run */
	int stream_fd;	 /* the VMM's end of a client's stream, or -1 */
	bool ends_input; /* the workload's input ends with that client's */
	struct alcove_window window;
};

/* Returns the admission slot, or leaves nothing behind. Needs the zone's lock. */
int launch_vmm(const struct zone *zone, const struct launch *launch, struct vmm_process *process,
	       struct error *error);

/* Gives back what a launch took, once the VMM is gone. */
void launch_clean_up(const struct zone *zone, int slot);

#endif
