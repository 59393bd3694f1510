/*
 * The sockets at which a member of a private network is called (protocol/roster.h). The agent keeps
 * them open, and never reads them, so that callers wait while a gateway is replaced or the zone is
 * woken. All of this needs the zone's lock.
 */
#ifndef ALCOVE_AGENT_FEATURES_NETWORK_DOOR_H
#define ALCOVE_AGENT_FEATURES_NETWORK_DOOR_H

#include "agent/zone/zone.h"

struct door {
	int listener, datagrams;
};

/* Does nothing if it is open, or the zone is in no network. An adopted gateway has its own. */
int door_open(struct zone *zone, struct error *error);
void door_close(struct zone *zone);

/* Opens it, and has the epoll set become readable when someone calls. */
int door_watch(struct zone *zone, int set, struct error *error);

#endif
