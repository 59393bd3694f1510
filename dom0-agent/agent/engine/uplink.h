/*
 * Hands the interface in an engine's network namespace to a zone: each frame that comes in on it
 * goes to a tap, and each from the tap goes out on it. The tap goes with its last descriptor.
 *
 * The interface is read over rtnetlink, as the requests that make the zone's own the same: the
 * link, its addresses, its routes and its fixed neighbours.
 */
#ifndef ALCOVE_AGENT_ENGINE_UPLINK_H
#define ALCOVE_AGENT_ENGINE_UPLINK_H

#include "protocol/spec.h"

/* tap is -1 if there is no interface. Otherwise spec gets what the zone's init is to set up. */
int uplink_take_over(int network_namespace, int *tap, struct spec *spec, struct error *error);

#endif
