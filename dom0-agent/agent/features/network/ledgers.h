/*
 * The gateways' ledgers, one file each, named ID.NAME. Those of the latest removed zones are kept,
 * because it is after "run --rm" has failed that people ask what was denied.
 */
#ifndef ALCOVE_AGENT_FEATURES_NETWORK_LEDGERS_H
#define ALCOVE_AGENT_FEATURES_NETWORK_LEDGERS_H

#include "agent/zone/zone.h"
#include "protocol/ledger.h"

/* Makes it if the zone has none. */
int ledgers_open(const struct zone *zone, struct error *error);

/* A copy to be freed, all zero if the zone has none. Its gateway may have written anything. */
struct ledger *ledgers_load(const struct zone *zone, struct error *error);

/* The same, but all zero in place of NULL, for one that cannot be read. */
struct ledger *ledgers_read(const struct zone *zone);

/* Once the gateway has gone: how many streams it had to cut since this was last asked. */
uint64_t ledgers_take_cut_count(const struct zone *zone);

uint64_t ledgers_count_uses(const struct grant_uses grants[GATEWAY_MAX_GRANTS], const char *secret);

void ledgers_describe_counters(const struct zone *zone, cJSON *object);

/*
 * Oldest first, of the zones with that name or whose id starts so; with "", of all. NULL if there
 * is no such ledger. Problems gets a message for each that cannot be read.
 */
cJSON *ledgers_list_denials(const char *reference, int64_t since_ms, cJSON *problems);

/* Appends those with higher numbers, oldest first. Returns the number of the last that was asked.
 */
uint64_t ledgers_list_questions(const struct zone *zone, uint64_t after, cJSON *list);

#endif
