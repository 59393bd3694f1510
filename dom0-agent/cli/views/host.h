/* The host under Docker's names, for the --format of info and version. */
#ifndef ALCOVE_CLI_VIEWS_HOST_H
#define ALCOVE_CLI_VIEWS_HOST_H

#include "base/json.h"

cJSON *host_fetch_info(struct error *error);
cJSON *host_fetch_versions(struct error *error);

#endif
