/* The "resources" of an OCI bundle, as the files of cgroup v2. */
#ifndef ALCOVE_PROTOCOL_RESOURCES_H
#define ALCOVE_PROTOCOL_RESOURCES_H

#include "base/json.h"

#define RESOURCES_CPU_PERIOD_US 100000

/* Returns an object of file names and values. What is missing or 0 is left out. */
cJSON *resources_list_files(const cJSON *resources);

/* Whether the file belongs to that controller, such as "cpu". */
bool resources_is_file_of(const char *file, const char *controller);

#endif
