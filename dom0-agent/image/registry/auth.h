/* Answers a registry's challenge, with a password or with a token from the service it names. */
#ifndef ALCOVE_IMAGE_REGISTRY_AUTH_H
#define ALCOVE_IMAGE_REGISTRY_AUTH_H

#include "base/json.h"
#include "image/registry/policy.h"

/*
 * Returns the value of an Authorization header for the server that has that name, to be freed.
 * credentials is as the dialogue gives it, and repository is NULL for a login. Fails with EACCES if
 * they do not suffice.
 */
char *auth_answer(const struct policy *policy, const char *server, const char *challenge,
		  const cJSON *credentials, const char *repository, struct error *error);

/* Returns {scheme: {parameter: value}}, with the keys in lower case. */
cJSON *auth_parse_challenge(const char *header);

#endif
