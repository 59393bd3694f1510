/*
 * Zones joining and leaving private networks. A change is stored first, and then told to the
 * gateway of each member. These need the zone's lock. Telling takes the others' locks, so the
 * functions that wait for it let go of this one meanwhile.
 */
#ifndef ALCOVE_AGENT_LIFECYCLE_MEMBERS_H
#define ALCOVE_AGENT_LIFECYCLE_MEMBERS_H

#include "agent/features/network/networks.h"
#include "agent/zone/zone.h"

/* Puts a new zone in the networks of its config: all of them, or none. */
int members_enrol(struct zone *zone, struct error *error);

/* For a zone that is gone. It keeps the lock, and the others are told soon. */
void members_forget(struct zone *zone);

int members_connect(struct zone *zone, struct joining joining, struct error *error);

/* Returns once its flows in that network have been cut, at both ends. */
int members_disconnect(struct zone *zone, const char *network, struct error *error);

#endif
