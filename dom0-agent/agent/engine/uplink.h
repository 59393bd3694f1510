/*
 * Hands the network of an engine's namespace to a zone: its interfaces, and Docker's resolver if
 * that listens there. The agent keeps nothing of this, so each call brings the zone up to date with
 * whatever the namespace has by then.
 */
#ifndef ALCOVE_AGENT_ENGINE_UPLINK_H
#define ALCOVE_AGENT_ENGINE_UPLINK_H

#include "agent/zone/zone.h"

/* Holds the zone's lock throughout. spec gets what the zone's init is to set up. */
int uplink_follow(struct zone *zone, int network_namespace, struct spec *spec, struct error *error);

#endif
