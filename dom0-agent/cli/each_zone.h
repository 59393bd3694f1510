/* Verbs that do one thing to each zone that is named. */
#ifndef ALCOVE_CLI_EACH_ZONE_H
#define ALCOVE_CLI_EACH_ZONE_H

#include "cli/options.h"

/* Gets the method's result, and the zone as the user named it. */
typedef void zone_printer(const char *operand, const cJSON *result);

/* As Docker does: the operand, once it is done. */
zone_printer each_zone_print_name;

/*
 * Calls the method with the invocation's params for each operand, several at a time, and reports in
 * the operands' order. A failure does not stop the rest. Returns the exit code.
 */
int each_zone_call(const struct invocation *invocation, const char *method, zone_printer *print);

#endif
