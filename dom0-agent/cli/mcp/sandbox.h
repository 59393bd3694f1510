/*
 * The zone behind an MCP server, and its checkpoints. All are bound to connections of this process,
 * so they go even if it is killed. Over ssh they also need the thread that made them.
 */
#ifndef ALCOVE_CLI_MCP_SANDBOX_H
#define ALCOVE_CLI_MCP_SANDBOX_H

#include "base/json.h"
#include "cli/mcp/excerpt.h"
#include "protocol/vmm.h"

#define scoped_command __attribute__((cleanup(sandbox_release_command)))

/* Starts zeroed, but for what is asked. */
struct command {
	const char *const *words; /* ends with NULL */
	const char *workdir;	  /* may be NULL */
	const char *input;	  /* may be NULL */
	int64_t timeout_ms;
	int cancel_fd; /* once it is readable, the command is killed */

	/* These come back. */
	struct excerpt output, errors;
	struct vmm_exit exit;
};

/* The config must last. */
int sandbox_open(cJSON *config, struct error *error);
/* Waits for a rollback that is under way. After one that failed, the checkpoints stay. */
void sandbox_close(void);

/* These two are for any thread. */
int sandbox_run(struct command *command, struct error *error);
/* A line for each denial that has not been told yet. */
void sandbox_print_denials(FILE *text);

void sandbox_release_command(struct command *command);

/* These are for one thread. A NULL name is the latest checkpoint. */
int sandbox_checkpoint(const char *name, struct error *error);
int sandbox_roll_back(const char *name, struct error *error);

#endif
