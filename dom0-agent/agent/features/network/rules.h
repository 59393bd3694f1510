/*
 * The rules that are in force for a zone: its config's, until a change is stored. All functions
 * need the zone's lock. Rules that have expired are left out.
 */
#ifndef ALCOVE_AGENT_FEATURES_NETWORK_RULES_H
#define ALCOVE_AGENT_FEATURES_NETWORK_RULES_H

#include "agent/zone/zone.h"

int rules_load(const struct zone *zone, struct gateway_rules *rules, struct error *error);
int rules_save(const struct zone *zone, const struct gateway_rules *rules, struct error *error);

/* The same for what "deny" has said. */
int rules_load_refusals(const struct zone *zone, struct gateway_rules *rules, struct error *error);
int rules_save_refusals(const struct zone *zone, const struct gateway_rules *rules,
			struct error *error);

/* egress_policy_text() with those rules, or NULL. */
char *rules_policy_text(const struct zone *zone, struct error *error);

#endif
