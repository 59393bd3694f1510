/* What a zone may reach: its config's rules and limits, and the changes made to them since. */
#ifndef ALCOVE_AGENT_EGRESS_H
#define ALCOVE_AGENT_EGRESS_H

#include "agent/zone.h"
#include "base/schema.h"
#include "protocol/gateway.h"

/* For the config's table, and then for what no one member shows. */
extern const struct field egress_policy_fields[];
int egress_check_rule(const char *text, struct error *error);
int egress_check_config(const cJSON *config, struct error *error);

bool egress_has_gateway(const cJSON *config);
bool egress_has_request_rule(const cJSON *config);
struct gateway_limits egress_limits(const cJSON *config);

/* Adds the rules that the zone was created with. */
int egress_load_first(const cJSON *config, struct gateway_rules *rules, struct error *error);

/* The rest need the zone's lock. Rules that have expired are left out. */
int egress_load(const struct zone *zone, struct gateway_rules *rules, struct error *error);
int egress_save(const struct zone *zone, const struct gateway_rules *rules, struct error *error);

/* Adding a rule that is there already never shortens its life. */
int egress_add(struct gateway_rules *rules, const struct rule *rule, struct error *error);
bool egress_remove(struct gateway_rules *rules, const struct rule *rule);

#endif
