/* Private networks under Docker's names, for --format and --filter. */
#ifndef ALCOVE_CLI_VIEWS_NETWORKS_H
#define ALCOVE_CLI_VIEWS_NETWORKS_H

#include "cli/format/filter.h"
#include "cli/format/layout.h"

extern const struct listing network_listing;
extern const struct filter_key network_filter_keys[];

/* For filter_apply(), of an item of the agent's answer to network.list. */
cJSON *network_facts(const cJSON *network);

#endif
