/*
 * The file in which a zone's gateway counts against its limits (protocol/ledger.h). It lies in the
 * zone's folder, and its forks and snapshots have links to it, so that no copy multiplies a budget.
 */
#ifndef ALCOVE_AGENT_FEATURES_NETWORK_BUDGETS_H
#define ALCOVE_AGENT_FEATURES_NETWORK_BUDGETS_H

#include "agent/zone/zone.h"
#include "protocol/ledger.h"

bool budgets_are_needed(const struct zone_config *config);

/* Makes it if it is missing, from what the zone's ledger has counted. */
int budgets_open(const struct zone *zone, struct error *error);

/* Does that only if it is needed. Returns 0 or -1. */
int budgets_ensure(const struct zone *zone, struct error *error);

/* What the zone has spent, with its whole family if it has a budget. Makes no file. */
int budgets_read(const struct zone *zone, struct budget *budget, struct error *error);

/* Gives the object an "error" if that fails. */
void budgets_describe_damage(const struct zone *zone, cJSON *object);

#endif
