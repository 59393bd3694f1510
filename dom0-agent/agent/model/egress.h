/*
 * What a config lets a zone reach, and who may reach it: its rules, and its published ports, which
 * are written "[[IP:][HOSTPORTS]:]PORTS[/udp]".
 */
#ifndef ALCOVE_AGENT_MODEL_EGRESS_H
#define ALCOVE_AGENT_MODEL_EGRESS_H

#include "agent/model/types.h"

/* A zone's kernel cannot be told to wait much longer for an answer to its SYN. */
#define EGRESS_MAX_ASK_HOURS 3

/* For the config's table, and then for what no one key shows. */
int egress_check_rule(const char *text, struct error *error);
int egress_check_port(const char *text, struct error *error);
int egress_check_exposed(const char *text, struct error *error);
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

struct published_port {
	struct in6_addr address;
	uint16_t first, last; /* dom0's port is one of these; or with 0, any that is free */
	struct gateway_port inside;
};

struct published_ports {
	size_t count;
	struct published_port each[GATEWAY_MAX_PUBLISHED];
};

/* Adds one for each of the zone's ports in the text. */
int egress_parse_ports(const char *text, struct published_ports *ports, struct error *error);
struct published_ports egress_list_ports(const struct zone_config *config);

/* For -P: adds to the document each exposed port that is not published yet. */
int egress_publish_exposed(const struct zone_config *config, const struct image *image,
			   cJSON *document, struct error *error);

/* What "alcove inspect" shows. chosen has the port that dom0 gave to each, or 0. */
cJSON *egress_describe_ports(const struct zone_config *config, const uint16_t *chosen);

/*
 * The policy with those rules, as one line to be freed, which is the same for all that mean the
 * same. Tokens carry its digest, and verifiers pin that, so its bytes must never change.
 * networks has the names of the zone's private ones, and is NULL if it is in none.
 */
char *egress_policy_text(const struct zone_config *config, const struct gateway_rules *rules,
			 const cJSON *networks);

#endif
