/* The secrets that a zone's config asks for, by its options and by its policy. */
#ifndef ALCOVE_AGENT_WISHES_H
#define ALCOVE_AGENT_WISHES_H

#include "base/schema.h"

/* For the tables of a policy and of a config, and then for what no one member shows. */
extern const struct field wishes_policy_fields[];
int wishes_check_option(const char *text, struct error *error);
int wishes_check_config(const cJSON *config, struct error *error);

/* By each secret's name: its variables as "env", and the policy's entry for it as "terms". */
cJSON *wishes_list(const cJSON *config);

/* An array of strings. */
cJSON *wishes_list_names(const cJSON *config);
bool wishes_include(const cJSON *config, const char *secret);

#endif
