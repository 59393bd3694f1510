/*
 * The secrets that a config asks for. Its options and its policy may each name one, and these
 * functions make the one list that the rest of the agent reads.
 */
#ifndef ALCOVE_AGENT_MODEL_WANTED_SECRETS_H
#define ALCOVE_AGENT_MODEL_WANTED_SECRETS_H

#include "agent/model/types.h"
#include "base/schema.h"

/* For the tables of a policy and of a config, and then for what no one key shows. */
extern const struct field secret_terms_fields[];
int wanted_secrets_check_option(const char *text, struct error *error);
int wanted_secrets_check(const struct zone_config *config, struct error *error);

void wanted_secrets_gather(struct zone_config *config);
void wanted_secrets_free(struct zone_config *config);
bool wanted_secrets_include(const struct zone_config *config, const char *name);

/* Whether the user has given it a value, or a secret's placeholder. */
bool wanted_secrets_is_variable_taken(const struct zone_config *config, const char *name);

#endif
