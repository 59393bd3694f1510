/* The verbs for review mounts. alcove-review does their work (protocol/review.h). */
#include "cli/verbs/review.h"

#include <libgen.h>
#include <string.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/spawn.h"
#include "cli/client.h"
#include "cli/verb.h"
#include "protocol/review.h"

/* Returns the exit code, and leaves a note if there is one. */
static int run_program(const struct call *call, cJSON **note, struct error *error)
{
	scoped_memory char *own = realpath("/proc/self/exe", NULL);
	scoped_memory char *path =
		memory_printf("%s/../lib/alcove/" REVIEW_PROGRAM, own ? dirname(own) : "/usr/bin");
	scoped_memory char *text = cJSON_PrintUnformatted(call->result);
	scoped_fd int job = spawn_memory_file(text, strlen(text), error);
	const int fds[REVIEW_FDS] = {
		-1, STDOUT_FILENO, STDERR_FILENO, call->reader.fds[0], call->reader.fds[1], job};
	struct spawn spawn = {path, (char *[]){REVIEW_PROGRAM, NULL}, environ, fds,
			      .fd_count = REVIEW_FDS};
	int status = job < 0 ? -1 : spawn_run(&spawn, -1, -1, error);
	size_t length;

	if (status < 0)
		return -1;
	if (!WIFEXITED(status))
		return 128 + WTERMSIG(status);

	scoped_memory char *answer =
		lseek(job, 0, SEEK_SET) ? NULL
					: file_read_fd(job, REVIEW_MAX_JOB_BYTES, &length, error);

	*note = answer ? cJSON_Parse(answer) : NULL;
	return WEXITSTATUS(status);
}

static int carry_out(const char *zone, char **paths, const cJSON *flags, enum review_action action,
		     struct error *error)
{
	static const char *const methods[] = {"changes", "changes", "apply", "discard"};
	scoped_json cJSON *params = cJSON_CreateObject(), *note = NULL;
	scoped_call struct call call = {0}, noting = {0};

	json_set_string(params, "zone", zone);
	if (client_call(&call, methods[action], params, error) ||
	    client_require_descriptors(&call, error))
		return -1;
	json_set_integer(call.result, "action", action);
	for (const cJSON *flag = flags ? flags->child : NULL; flag; flag = flag->next)
		json_set_bool(call.result, flag->string, cJSON_IsTrue(flag));
	for (; *paths; paths++)
		json_append_string(json_ensure_array(call.result, "paths"), *paths);

	int code = run_program(&call, &note, error);
	struct error later;

	if (note) {
		json_set_string(note, "zone", json_string(call.result, "id", ""));
		json_set_integer(note, "own_run", json_integer(call.result, "own_run", 0));
	}
	if (client_finish_copy(&call, code ? &later : error))
		return code ?: -1;
	if (note && client_call(&noting, "changes.note", note, code ? &later : error))
		return code ?: -1;
	return code;
}

int review_note_changes(const char *zone, struct error *error)
{
	return carry_out(zone, (char *[]){NULL}, NULL, REVIEW_FIND, error);
}

static int carry_out_as_typed(struct invocation *invocation, enum review_action action,
			      struct error *error)
{
	if (json_is_true(invocation->local, "patch") && json_is_true(invocation->local, "json"))
		return error_set(error, EINVAL, "give either --patch or --json");
	return carry_out(invocation->operands[0], invocation->operands + 1, invocation->local,
			 action, error);
}

static int show(struct invocation *invocation, struct error *error)
{
	return carry_out_as_typed(invocation, REVIEW_SHOW, error);
}

static int apply(struct invocation *invocation, struct error *error)
{
	return carry_out_as_typed(invocation, REVIEW_APPLY, error);
}

static int discard(struct invocation *invocation, struct error *error)
{
	return carry_out_as_typed(invocation, REVIEW_DISCARD, error);
}

static const struct cli_option show_options[] = {
	{"patch", 'p', NULL, "patch", NULL, "Print a patch for git apply", true},
	JSON_OPTION,
	{0},
};

static const struct cli_option apply_options[] = {
	{"force", 'f', NULL, "force", NULL, "Overwrite what the host has changed meanwhile", true},
	{0},
};

const struct verb review_verbs[] = {
	{
		.name = "changes",
		.operands = "ZONE [PATH...]",
		.summary = "List what a zone has changed in its review mounts",
		.examples = "alcove run --name fix -v .:/src:review -w /src busybox touch new\n"
			    "alcove changes --patch fix | less\n",
		.options = show_options,
		.min_operands = 1,
		.max_operands = ANY_NUMBER,
		.runs_on_host = true,
		.run = show,
	},
	{
		.name = "apply",
		.operands = "ZONE [PATH...]",
		.summary = "Write a zone's changes to the host",
		.examples = "alcove apply fix\n"
			    "alcove apply fix src README.md\n",
		.options = apply_options,
		.min_operands = 1,
		.max_operands = ANY_NUMBER,
		.runs_on_host = true,
		.run = apply,
	},
	{
		.name = "discard",
		.operands = "ZONE [PATH...]",
		.summary = "Drop a zone's changes",
		.examples = "alcove discard fix .git\n",
		.min_operands = 1,
		.max_operands = ANY_NUMBER,
		.runs_on_host = true,
		.run = discard,
	},
	{0},
};
