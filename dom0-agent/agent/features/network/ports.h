/*
 * Published ports. They are bound here, as root, so that a port in use fails the start. While a
 * zone waits to be woken they are parked with the agent, and callers wait in their backlogs. All
 * that takes a zone needs its lock.
 */
#ifndef ALCOVE_AGENT_FEATURES_NETWORK_PORTS_H
#define ALCOVE_AGENT_FEATURES_NETWORK_PORTS_H

#include "agent/zone/zone.h"

/* Starts zeroed. */
struct ports {
	uint32_t count;
	int fds[GATEWAY_MAX_PUBLISHED];
	struct gateway_port each[GATEWAY_MAX_PUBLISHED];
};

/* Takes the parked ones, if there are any. After a failure it has those that it could bind. */
int ports_open(struct zone *zone, struct ports *ports, struct error *error);
void ports_close(struct ports *ports);

/*
 * Asks a gateway, over that connection or -1, to stop for as long as it stays open, and parks its
 * ports. Returns false if it has a connection to look after. It lets go of the lock meanwhile.
 */
bool ports_park(struct zone *zone, int gateway);

/* Parks new ones if need be. Returns what is readable once a caller waits, or they are unparked. */
int ports_watch(struct zone *zone, struct error *error);

void ports_unpark(struct zone *zone);

#endif
