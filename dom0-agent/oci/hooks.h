/*
 * A bundle's hooks. Each gets the container's state on its input. startContainer's run in the zone,
 * as execs, and all others on the host.
 */
#ifndef ALCOVE_OCI_HOOKS_H
#define ALCOVE_OCI_HOOKS_H

#include "base/json.h"

/* Runs those of one kind, such as "prestart", until one fails. json is the container's. */
int hooks_run(const cJSON *json, const char *kind, struct error *error);

#endif
