/* The verbs of the command line. One description drives dispatch, parsing, help and completion. */
#ifndef ALCOVE_CLI_VERB_H
#define ALCOVE_CLI_VERB_H

#include <limits.h>

#include "cli/progress.h"
#include "cli/values.h"

#define ANY_NUMBER INT_MAX

/* A table ends with a verb that has no name. */
struct verb {
	const char *name;     /* one word, or two as in "image load" */
	const char *operands; /* for the usage line */
	const char *summary;
	const char *examples;		  /* lines, each ending in a newline */
	const struct cli_option *options; /* may be NULL */
	int min_operands, max_operands;
	bool takes_command;	/* the words from the first operand on are the workload's */
	bool has_own_exit_code; /* it exits with a workload's code, so its own failures are 125 */
	bool runs_on_host; /* it needs the host's files, so under ALCOVE_HOST it is run there */
	/* Returns the exit code, or -1 with an error. */
	int (*run)(struct invocation *invocation, struct error *error);
};

extern const struct verb run_verbs[], lifecycle_verbs[], list_verbs[], logs_verbs[], copy_verbs[],
	review_verbs[], fork_verbs[], monitor_verbs[], image_verbs[], export_verbs[], login_verbs[],
	volume_verbs[], network_verbs[], private_network_verbs[], secret_verbs[], identity_verbs[],
	audit_verbs[], report_verbs[], host_verbs[];
extern const struct verb inspect_verbs[], survey_verbs[], space_verbs[];

extern const struct verb mcp_verbs[], relay_verbs[];

/* In the order of the help; ends with NULL. */
extern const struct verb *const verb_tables[];

/* clang-format off */
#define JSON_OPTION {"json", 0, NULL, "json", NULL, "Print JSON", true}
#define FORMAT_OPTION(letter) \
	{"format", letter, "TEMPLATE", "format", value_string, \
	 "Print Docker's fields by a Go template, or as json", true}
#define FILTER_OPTION(letter, help) {"filter", letter, "KEY=VALUE", "filters", value_filter, help, true}
#define PLATFORM_OPTION {"platform", 0, "PLATFORM", "platform", value_platform, "Only linux/amd64", true}
#define QUIET_OPTION {"quiet", 'q', NULL, "quiet", progress_parse_quiet, "Show no progress", true}
/* clang-format on */

/* Finds the verb that the words start with, and steps past its name. */
const struct verb *verb_find(char ***words, struct error *error);

/* Whether the word is the first of several verbs' two, such as "image". */
bool verb_is_group(const char *word);

/* Prints an error the way that main does, for verbs that go on to their next operand. */
void verb_complain(const struct error *error);

/* Prints a value for people and for jq. */
void verb_print_json(const cJSON *value);

#endif
