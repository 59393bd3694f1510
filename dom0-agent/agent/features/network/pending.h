/*
 * The questions of zones with --ask. A gateway keeps them in its ledger, and rings the agent, which
 * makes an event of each.
 */
#ifndef ALCOVE_AGENT_FEATURES_NETWORK_PENDING_H
#define ALCOVE_AGENT_FEATURES_NETWORK_PENDING_H

#include "agent/zone/zone.h"

/* For each gateway that is started or adopted. This and the next need the zone's lock. */
void pending_watch(struct zone *zone);

/* These append to the list. */
void pending_list(const struct zone *zone, cJSON *list);
void pending_list_all(cJSON *list);

#endif
