/* What can be said of private networks without looking at any: names, aliases and subnets. */
#ifndef ALCOVE_AGENT_MODEL_MEMBERSHIP_H
#define ALCOVE_AGENT_MODEL_MEMBERSHIP_H

#include "agent/model/types.h"

/* With the zone's name, id and host name, they fit in ROSTER_NAMES_BYTES. */
#define MEMBERSHIP_MAX_ALIAS_BYTES 400

/* For tables of fields. */
int membership_check_network(const char *name, struct error *error);
int membership_check_alias(const char *alias, struct error *error);
int membership_check_subnet(const char *text, struct error *error);

int membership_check_alias_room(const char *const *aliases, size_t count, struct error *error);
int membership_check_config(const struct zone_config *config, struct error *error);

#endif
