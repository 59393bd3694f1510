/* Where the zone's peers call it (protocol/roster.h). */
#ifndef ALCOVE_GATEWAY_PEERS_DOOR_H
#define ALCOVE_GATEWAY_PEERS_DOOR_H

#include <stdbool.h>

/*
 * Puts the roster in that file into force, and takes the two sockets over unless they are -1.
 * After a failure the gateway must exit. The caller reviews the flows before anything else runs.
 */
bool door_take_roster(int file, int listener, int datagrams);

/* Later callers are left to the next gateway, or refused. */
void door_outlive_zone(void);

#endif
