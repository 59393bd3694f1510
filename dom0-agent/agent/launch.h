/* Gets a VMM going for a zone: admission, a cgroup, and the files that it needs. */
#ifndef ALCOVE_AGENT_LAUNCH_H
#define ALCOVE_AGENT_LAUNCH_H

#include "agent/engine/bundle.h"
#include "agent/zone.h"
#include "base/digest.h"

struct launch {
	bool is_errand;	 /* see struct run */
	int stream_fd;	 /* the VMM's end of a client's stream, or -1 */
	bool ends_input; /* the workload's input ends with that client's */
	struct alcove_window window;
	const struct bundle *bundle; /* for an engine's zone: its first container */
};

struct launched {
	struct vmm_process process;
	/* Set only if the zone is to have an identity, for which its VMM then waits. */
	int identity_link; /* the caller's to close, also after a failure */
	struct digest kernel;
};

/* Every long wait that comes before a launch belongs here, where the zone's lock is not held. */
void launch_await_readiness(const struct zone *zone, bool is_errand);

/* Returns the admission slot, or leaves nothing else behind. Needs the zone's lock. */
int launch_vmm(struct zone *zone, const struct launch *launch, struct launched *launched,
	       struct error *error);

/* Gives back what a launch took, once the VMM is gone. */
void launch_clean_up(const struct zone *zone, int slot);

#endif
