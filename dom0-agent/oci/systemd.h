/* For --systemd-cgroup: the container's cgroup is a scope, which systemd makes. json is the
 * container's. */
#ifndef ALCOVE_OCI_SYSTEMD_H
#define ALCOVE_OCI_SYSTEMD_H

#include <sys/types.h>

#include "base/json.h"

/* wanted is "SLICE:PREFIX:NAME", or empty. Sets "unit" and "slice", and returns the cgroup's path.
 */
char *systemd_name_scope(cJSON *json, const char *wanted, struct error *error);

/* Returns once the process is in it. */
int systemd_start_scope(const cJSON *json, pid_t pid, struct error *error);

/* When it reloads, systemd writes the limits that it knows of over those in the files. */
int systemd_note_limits(const cJSON *json, const cJSON *files, struct error *error);

#endif
