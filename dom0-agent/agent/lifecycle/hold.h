/*
 * Has a running zone's VMM save its state and hold it still (VMM_CAPTURE). Forks, snapshots and
 * suspensions all begin so. If the agent dies, the connection closes and the zone goes on.
 */
#ifndef ALCOVE_AGENT_LIFECYCLE_HOLD_H
#define ALCOVE_AGENT_LIFECYCLE_HOLD_H

#include "agent/zone/zone.h"

#define scoped_hold __attribute__((cleanup(hold_let_go)))

/* Starts zeroed. */
struct hold {
	struct zone *zone;
	uint64_t serial;
	int connection;
};

/*
 * These need the zone's lock, and the first lets go of it while it waits. Unless flags has
 * VMM_SUSPENSION, all that the zone's disk holds is then in layers that are no longer written.
 */
int hold_take(struct hold *hold, struct zone *zone, int state_fd, uint32_t flags,
	      struct error *error);
void hold_let_go(struct hold *hold);

/* Ends the run as suspended, and returns once that is recorded. */
void hold_end_run(struct hold *hold);

#endif
