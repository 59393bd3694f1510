/*
 * The secrets on dom0's disk, one file each. What is said about one is in the clear, and is
 * authenticated with its value: "name", "hosts", "header", "aws", "image_digest", "namespaces"
 * and "updated". Those stay JSON, because it is their very text that is authenticated.
 *
 * Values are encrypted with AES-256-GCM, under a key that a file holds as 64 hexadecimal digits.
 */
#ifndef ALCOVE_AGENT_FEATURES_SECRETS_SECRETS_H
#define ALCOVE_AGENT_FEATURES_SECRETS_SECRETS_H

#include "base/json.h"
#include "protocol/gateway.h"

/* Comes first. The key's file is made with the first secret; its path must stay valid. */
int secrets_start(const char *folder, const char *key_path, struct error *error);

/*
 * Replaces any secret of that name, but keeps its "image_digest" and "header" unless others are
 * given. So it refuses to replace one that cannot be decrypted.
 */
int secrets_store(const cJSON *about, const char *value, struct error *error);

/*
 * Gives a secret a new value, and the members of changes, which has its name. The code is ESRCH if
 * there is no such secret.
 */
int secrets_amend(const cJSON *changes, const char *value, struct error *error);

/* Returns what is said about it, or NULL. The code is ESRCH if there is no such secret. */
cJSON *secrets_decrypt(const char *name, char value[GRANT_VALUE_BYTES], struct error *error);

/* The same without the value, and so not authenticated. */
cJSON *secrets_describe(const char *name, struct error *error);

int secrets_remove(const char *name, struct error *error);

/* By name, or NULL. One that cannot be used has an "error", and perhaps only its "name" besides. */
cJSON *secrets_list(struct error *error);

#endif
