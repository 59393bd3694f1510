/* The functions of templates: Go's own, and those that Docker adds. */
#ifndef ALCOVE_CLI_FORMAT_FUNCTIONS_H
#define ALCOVE_CLI_FORMAT_FUNCTIONS_H

#include "cli/format/value.h"

#define FUNCTION_MAX_ARGUMENTS 64
/* Of all that one run of a template makes. */
#define FUNCTION_MAX_BYTES (16 << 20)

struct arguments {
	const cJSON *each[FUNCTION_MAX_ARGUMENTS + 1]; /* ends with NULL */
	size_t count;
};

enum function_habit {
	FUNCTION_PLAIN,
	FUNCTION_SPARES_HEADINGS,
	FUNCTION_STOPS_AT_FALSE, /* later arguments are not even looked at */
	FUNCTION_STOPS_AT_TRUE,
};

struct function {
	const char *name;
	/* A letter for each argument: s a string, n a count, a any. After a *, more are optional.
	 */
	const char *signature;
	cJSON *(*call)(const cJSON *const *arguments, struct error *error);
	enum function_habit habit;
};

const struct function *function_find(const char *name, struct error *error);

/* Checks the arguments. Returns a new value, or NULL. */
cJSON *function_call(const struct function *function, const struct arguments *arguments,
		     struct error *error);

#endif
