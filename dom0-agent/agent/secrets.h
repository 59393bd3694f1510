/*
 * The secrets on dom0's disk, one file each. What is said about one is in the clear, and is
 * authenticated with its value: "name", "hosts", "header", "image_digest", "namespaces" and
 * "updated".
 */
#ifndef ALCOVE_AGENT_SECRETS_H
#define ALCOVE_AGENT_SECRETS_H

#include "lib/gateway.h"
#include "lib/json.h"

/* Comes first. The key's file is made with the first secret; its path must stay valid. */
int secrets_start(const char *folder, const char *key_path, struct error *error);

int secrets_check_name(const char *name, struct error *error);

/* Replaces any secret of that name. */
int secrets_store(const cJSON *about, const char *value, struct error *error);

/* Returns what is said about it, or NULL. The code is ESRCH if there is no such secret. */
cJSON *secrets_decrypt(const char *name, char value[GRANT_VALUE_BYTES], struct error *error);

int secrets_remove(const char *name, struct error *error);

/* By name. One whose file is damaged has only its "name" and an "error". */
cJSON *secrets_list(void);

#endif
