/* What the verbs have in common for things that the agent keeps by name: volumes and secrets. */
#ifndef ALCOVE_CLI_NAMED_H
#define ALCOVE_CLI_NAMED_H

#include "cli/options.h"

extern const struct cli_option named_list_options[], named_remove_options[];

/* Calls the method with the name among the params, and prints the name. */
int named_call(const char *method, cJSON *params, const char *name, struct error *error);

/* key is that of the array in the method's result. */
int named_list(const struct invocation *invocation, const char *method, const char *key,
	       void (*print_table)(const cJSON *first), struct error *error);

/* Goes on after a failure. Returns the exit code. */
int named_remove(const struct invocation *invocation, const char *method, struct error *error);

#endif
