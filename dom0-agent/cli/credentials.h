/*
 * The user's credentials for registries: those that "alcove login" saved, else Docker's. Docker's
 * file is only ever read. A registry is named as registry_name_parse gives it.
 */
#ifndef ALCOVE_CLI_CREDENTIALS_H
#define ALCOVE_CLI_CREDENTIALS_H

#include "base/json.h"

/* Returns an object with "username" and "password", with "identity_token", or empty. */
cJSON *credentials_find(const char *registry, struct error *error);

int credentials_save(const char *registry, const cJSON *credentials, struct error *error);

/* Returns 1 if there were any, else 0, or -1. */
int credentials_forget(const char *registry, struct error *error);

#endif
