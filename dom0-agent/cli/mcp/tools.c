/* Files are reached through commands, so with the rights of the zone's user and no more. */
#include "cli/mcp/tools.h"

#include <inttypes.h>
#include <string.h>

#include "base/memory.h"
#include "base/scope.h"
#include "base/units.h"
#include "cli/mcp/sandbox.h"

#define DEFAULT_TIMEOUT_SECONDS 120
#define MAX_TIMEOUT_SECONDS 86400
#define FILE_TIMEOUT_MS 60000
#define PAGE_BYTES (2 * EXCERPT_HALF_BYTES)
#define LONGEST_CHARACTER_BYTES 4
#define MAX_NAME_BYTES 64
#define DEFAULT_CHECKPOINT "latest"

static int run_command(const struct tool_call *call, struct error *error)
{
	double seconds = json_number(call->arguments, "timeout", DEFAULT_TIMEOUT_SECONDS);
	scoped_command struct command command = {
		.words = (const char *[]){"sh", "-c", json_string(call->arguments, "command", ""),
					  NULL},
		.workdir = json_string(call->arguments, "workdir", NULL),
		.input = json_string(call->arguments, "input", NULL),
		.timeout_ms = (int64_t)(seconds * 1000),
		.cancel_fd = call->cancel_fd};
	int result = sandbox_run(&command, error);

	excerpt_print_lines(&command.output, call->text);
	if (command.errors.total_bytes)
		(void)fputs("[standard error]\n", call->text);
	excerpt_print_lines(&command.errors, call->text);
	if (!result)
		(void)fprintf(call->text, "[exit code %u%s%s]\n", command.exit.code,
			      *command.exit.text ? ": " : "", command.exit.text);
	if (!result || error->code != ECANCELED)
		sandbox_print_denials(call->text);
	return result ?: command.exit.code != 0;
}

/* The script gets the path as $1, in a form that no program takes for an option. */
static int run_on_path(const struct tool_call *call, const char *script, struct command *command,
		       struct error *error)
{
	const char *given = json_string(call->arguments, "path", ".");
	scoped_memory char *path = memory_printf("%s%s", *given == '-' ? "./" : "", given);
	const char *words[] = {"sh", "-c", script, "sh", path, NULL};

	command->words = words;
	command->timeout_ms = FILE_TIMEOUT_MS;
	command->cancel_fd = call->cancel_fd;

	int result = sandbox_run(command, error);

	command->words = NULL;
	if (result || (!command->exit.code && !command->errors.total_bytes))
		return result;
	excerpt_print_lines(&command->errors, call->text);
	(void)fputs(command->exit.text, call->text);
	return 1;
}

/* A full page ends before a character that it may hold only a part of. */
static void end_page(struct excerpt *page)
{
	const char *bytes = byte_queue_front(&page->tail);
	size_t length = page->tail.length - 1;

	for (int i = 1; i < LONGEST_CHARACTER_BYTES && (bytes[length] & 0xc0) == 0x80; i++)
		length--;
	page->total_bytes -= page->tail.length - length;
	page->tail.length = length;
}

static int read_file(const struct tool_call *call, struct error *error)
{
	int64_t offset = json_integer(call->arguments, "offset", 0);
	/* Whatever tail says of the pipe that head has closed is no failure. */
	scoped_memory char *script =
		memory_printf("[ ! -d \"$1\" ] || exec cat \"$1\"; "
			      "head -c 1 \"$1\" >/dev/null && tail -c +%" PRId64
			      " \"$1\" 2>/dev/null | head -c %zu",
			      offset + 1, PAGE_BYTES);
	scoped_command struct command command = {0};
	int result = run_on_path(call, script, &command, error);
	bool has_more = command.output.total_bytes == PAGE_BYTES;

	if (result)
		return result;
	if (has_more)
		end_page(&command.output);
	excerpt_print(&command.output, call->text);
	if (has_more)
		(void)fprintf(call->text, "\n[The file goes on at offset %" PRIu64 ".]",
			      (uint64_t)offset + command.output.total_bytes);
	return 0;
}

static int write_file(const struct tool_call *call, struct error *error)
{
	scoped_command struct command command = {
		.input = json_string(call->arguments, "content", "")};
	int result = run_on_path(
		call, "case $1 in ?*/*) mkdir -p \"${1%/*}\" || exit; esac; exec cat >\"$1\"",
		&command, error);

	if (!result)
		(void)fprintf(call->text, "Wrote %zu bytes.", strlen(command.input));
	return result;
}

static int list_files(const struct tool_call *call, struct error *error)
{
	scoped_command struct command command = {0};
	int result = run_on_path(call, "exec ls -lAH \"$1\"", &command, error);

	excerpt_print(&command.output, call->text);
	return result;
}

static int checkpoint(const struct tool_call *call, struct error *error)
{
	const char *name = json_string(call->arguments, "name", DEFAULT_CHECKPOINT);

	if (sandbox_checkpoint(name, error))
		return -1;
	(void)fprintf(call->text, "Took the checkpoint '%s'.", name);
	return 0;
}

static int rollback(const struct tool_call *call, struct error *error)
{
	if (sandbox_roll_back(json_string(call->arguments, "name", NULL), error))
		return -1;
	(void)fputs("Rolled back.", call->text);
	return 0;
}

static int check_name(const char *name, struct error *error)
{
	if (*name && strlen(name) <= MAX_NAME_BYTES)
		return 0;
	return error_set(error, EINVAL, "it must have 1 to %d bytes", MAX_NAME_BYTES);
}

#define PATH_HINT "Absolute, or from the working directory"

const struct tool tools[] = {
	{
		.name = "run_command",
		.description =
			"Run a shell line in the Linux sandbox, and get its output and exit code. Files and background processes last between calls; variables and the directory do not. Long output loses its middle.",
		.arguments = {{"command", FIELD_STRING, .is_required = true},
			      {"workdir", .type = FIELD_STRING},
			      {"input", .type = FIELD_STRING},
			      {"timeout", FIELD_NUMBER, .min = 0.001, .max = MAX_TIMEOUT_SECONDS}},
		.hints = {"A line for sh -c", "The absolute path of the directory to start in",
			  "Its standard input", "Seconds after which it is killed (default 120)"},
		.runs_apart = true,
		.run = run_command,
	},
	{
		.name = "read_file",
		.description = "Read a text file in the sandbox, up to 32 KiB at a time.",
		.arguments = {{"path", FIELD_STRING, .is_required = true},
			      {"offset", FIELD_INTEGER, .max = UNITS_MAX}},
		.hints = {PATH_HINT, "The byte to start at (default 0)"},
		.only_reads = true,
		.run = read_file,
	},
	{
		.name = "write_file",
		.description =
			"Make or replace a text file in the sandbox, and any missing folders.",
		.arguments = {{"path", FIELD_STRING, .is_required = true},
			      {"content", FIELD_STRING, .is_required = true}},
		.hints = {PATH_HINT, "All that the file is to hold"},
		.run = write_file,
	},
	{
		.name = "list_files",
		.description = "List a folder in the sandbox, with modes, owners and sizes.",
		.arguments = {{"path", .type = FIELD_STRING}},
		.hints = {PATH_HINT " (default .)"},
		.only_reads = true,
		.run = list_files,
	},
	{
		.name = "checkpoint",
		.description = "Save the sandbox's files and processes, to roll back to later.",
		.arguments = {{"name", FIELD_STRING, .check = check_name}},
		.hints = {"It replaces one of the same name (default " DEFAULT_CHECKPOINT ")"},
		.run = checkpoint,
	},
	{
		.name = "rollback",
		.description =
			"Return the sandbox's files and processes to a checkpoint, which can be used again. What was sent over the network or written to a directory shared with the host stays done.",
		.arguments = {{"name", FIELD_STRING, .check = check_name}},
		.hints = {"That of the checkpoint (default: the last one taken)"},
		.run = rollback,
	},
	{0},
};
