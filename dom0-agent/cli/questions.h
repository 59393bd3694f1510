/* What zones with --ask wait for, as people read it. */
#ifndef ALCOVE_CLI_QUESTIONS_H
#define ALCOVE_CLI_QUESTIONS_H

#include "base/json.h"

void questions_print_table(const cJSON *first);

/* Starts a thread that tells of each on stderr. The id must stay valid. */
int questions_follow(const char *zone_id, struct error *error);

#endif
