/* Events under Docker's names, for --format and --filter. Each takes one with its details. */
#ifndef ALCOVE_CLI_VIEWS_EVENTS_H
#define ALCOVE_CLI_VIEWS_EVENTS_H

#include "cli/format/filter.h"

extern const struct filter_key event_filter_keys[];

cJSON *event_fields(const cJSON *event);
cJSON *event_facts(const cJSON *event);

#endif
