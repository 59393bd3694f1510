/*
 * Command lines in Docker's spellings: -it, -eA=1, -e=A=1, --env A=1, --env=A=1, --rm=false. One
 * table per verb drives both parsing and help, and the result is the JSON that the agent takes.
 */
#ifndef ALCOVE_CLI_OPTIONS_H
#define ALCOVE_CLI_OPTIONS_H

#include "base/json.h"

/* Stores an option's value in the object, usually under the key. */
typedef int option_parser(cJSON *object, const char *key, const char *value, struct error *error);

/* True or false, in any of Go's spellings. */
option_parser options_parse_flag;

/* A table ends with an option that has no name. */
struct cli_option {
	const char *name;
	char letter;		/* 0: none */
	const char *value_name; /* NULL: a flag, stored as true or false */
	const char *key;	/* NULL: refused, for the reason in help */
	option_parser *parse;	/* NULL for a plain flag */
	const char *help;	/* NULL: another spelling, left out of the help */
	bool is_local;		/* it steers the CLI, and is not sent to the agent */
};

/* clang-format off */
/* One of Docker's that has no meaning for a zone. The reason names the nearest thing. */
#define REFUSED_OPTION(long_name, short_name, reason) {.name = (long_name), .letter = (short_name), .help = (reason)}
/* One of Docker's that asks for what happens anyway. */
#define NEEDLESS_FLAG(long_name, short_name) {long_name, short_name, NULL, "needless", NULL, NULL, true}
/* clang-format on */

struct invocation {
	cJSON *params; /* for the agent */
	cJSON *local;
	char **operands; /* ends with NULL */
	int operand_count;
	bool wants_help;
};

/*
 * words ends with NULL, and is reused for the operands. With ends_at_operand, everything from the
 * first operand on belongs to the workload. Release the invocation whether or not this fails.
 */
int options_parse(char **words, const struct cli_option *options, bool ends_at_operand,
		  struct invocation *invocation, struct error *error);

void invocation_release(struct invocation *invocation);

#endif
