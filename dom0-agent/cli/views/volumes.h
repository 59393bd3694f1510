/* Volumes under Docker's names, for --format and --filter. */
#ifndef ALCOVE_CLI_VIEWS_VOLUMES_H
#define ALCOVE_CLI_VIEWS_VOLUMES_H

#include "cli/format/filter.h"
#include "cli/format/layout.h"

extern const struct listing volume_listing;
extern const struct filter_key volume_filter_keys[];

/* By a zone or a snapshot. */
bool volume_is_used(const cJSON *volume);

/* The agent's answer to volume.list, with only those that match. */
cJSON *volumes_select(const struct filter *filter, struct error *error);

/* What "docker volume inspect" prints of it. Fails with ESRCH if there is none. */
cJSON *volume_fetch_document(const char *name, struct error *error);

#endif
