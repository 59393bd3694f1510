/*
 * The policy's "on_denials": pauses or kills a zone each time it has been denied so often. The
 * gateway rings at the count, and a mark in the zone's folder says which denials have been
 * answered.
 */
#ifndef ALCOVE_AGENT_FEATURES_NETWORK_TRIPWIRE_H
#define ALCOVE_AGENT_FEATURES_NETWORK_TRIPWIRE_H

#include "agent/zone/zone.h"

/* For each gateway that is started or adopted. Needs the zone's lock. A failure is logged. */
void tripwire_arm(struct zone *zone);

#endif
