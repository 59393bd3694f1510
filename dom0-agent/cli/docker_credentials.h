/* What Docker's config.json holds for a registry, itself or through a credential helper. */
#ifndef ALCOVE_CLI_DOCKER_CREDENTIALS_H
#define ALCOVE_CLI_DOCKER_CREDENTIALS_H

#include "base/json.h"

/* Answers as credentials_find does. */
cJSON *docker_credentials_find(const cJSON *config, const char *registry, struct error *error);

#endif
