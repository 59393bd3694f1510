/* The tools of "alcove mcp". None takes anything that could widen the zone's policy. */
#ifndef ALCOVE_CLI_MCP_TOOLS_H
#define ALCOVE_CLI_MCP_TOOLS_H

#include <stdio.h>

#include "base/schema.h"

#define TOOL_MAX_ARGUMENTS 4

struct tool_call {
	const cJSON *arguments; /* which have passed their check */
	int cancel_fd;
	FILE *text; /* for the model */
};

/* The table ends with a tool that has no name. */
struct tool {
	const char *name, *description;
	struct field arguments[TOOL_MAX_ARGUMENTS + 1];
	const char *hints[TOOL_MAX_ARGUMENTS]; /* one for each argument */
	bool only_reads;
	bool runs_apart; /* later calls do not wait for it */
	/* Returns 0, or 1 for a failure that its text explains, or -1 with an error. */
	int (*run)(const struct tool_call *call, struct error *error);
};

extern const struct tool tools[];

#endif
