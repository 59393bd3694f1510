/* Denials, as people read them. */
#ifndef ALCOVE_CLI_DENIALS_H
#define ALCOVE_CLI_DENIALS_H

#include "base/json.h"

void denials_print_table(const cJSON *first);

/* As in "tcp to example.com:22"; to be freed. */
char *denials_describe_target(const cJSON *denial);

/* After a failure: names on stderr what the zone was denied since then, if anything. */
void denials_mention(const char *zone, int64_t since_ms);

/* What was denied, and the remedy in brackets. To be freed. */
char *denials_describe(const cJSON *denial);

#endif
