/*
 * For verbs that do one thing to each operand: to zones, or to what the agent keeps by name, which
 * is volumes and secrets.
 */
#ifndef ALCOVE_CLI_OPERANDS_H
#define ALCOVE_CLI_OPERANDS_H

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

extern const struct cli_option named_list_options[], named_remove_options[];

/* Calls the method with the name among the params, and prints the name. */
int named_call(const char *method, cJSON *params, const char *name, struct error *error);

/* key is that of the array in the method's result. */
int named_list(const struct invocation *invocation, const char *method, const char *key,
	       void (*print_table)(const cJSON *first), struct error *error);

/* Goes on after a failure. Returns the exit code. */
int named_remove(const struct invocation *invocation, const char *method, struct error *error);

#endif
