/*
 * What a config lets a zone reach, and who may reach it: its rules, and its published ports, which
 * are written "[IP:]HOSTPORT:PORT[/udp]".
 */
#ifndef ALCOVE_AGENT_MODEL_EGRESS_H
#define ALCOVE_AGENT_MODEL_EGRESS_H

#include "agent/model/types.h"

/* A zone's kernel cannot be told to wait much longer for an answer to its SYN. */
#define EGRESS_MAX_ASK_HOURS 3

/* For the config's table, and then for what no one key shows. */
int egress_check_rule(const char *text, struct error *error);
int egress_check_port(const char *text, struct error *error);
int egress_check_config(const struct zone_config *config, struct error *error);

bool egress_has_request_rule(const struct zone_config *config);

/* Adds the rules that the zone was created with. */
int egress_load_first(const struct zone_config *config, struct gateway_rules *rules,
		      struct error *error);

/* Adding a rule that is there already never shortens its life. */
int egress_add(struct gateway_rules *rules, const struct rule *rule, struct error *error);
bool egress_remove(struct gateway_rules *rules, const struct rule *rule);

/* "[IP:]PORT", on loopback unless it says otherwise. */
int egress_parse_endpoint(const char *text, union endpoint *endpoint, struct error *error);
int egress_parse_port(const char *text, union endpoint *endpoint, struct gateway_port *port,
		      struct error *error);

/*
 * The policy with those rules, as one line to be freed, which is the same for all that mean the
 * same. Tokens carry its digest, and verifiers pin that, so its bytes must never change.
 * networks has the names of the zone's private ones, and is NULL if it is in none.
 */
char *egress_policy_text(const struct zone_config *config, const struct gateway_rules *rules,
			 const cJSON *networks);

#endif
