/* Joins the CLI's standard streams, signals and terminal to a process in a zone. */
#ifndef ALCOVE_CLI_SESSION_H
#define ALCOVE_CLI_SESSION_H

#include "base/json.h"

struct session_request {
	const char *method; /* one that answers with a stream */
	cJSON *params;
	const cJSON *options; /* the local ones: "detach_keys" and "sig_proxy" */
	bool wants_input;     /* it is sent only if the process takes any */
};

/*
 * Returns the process's exit code once all its output is written, or 0 after detaching, or -1.
 * Threads stay behind, so the CLI must then exit.
 */
int session_run(const struct session_request *request, struct error *error);

/* Adds the size of the CLI's terminal to the params, if it has one. */
void session_add_window(cJSON *params);

/* Refuses a terminal's input that would not come from one. */
int session_check_terminal(bool has_terminal, bool has_input, struct error *error);

#endif
