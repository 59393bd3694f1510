/* The verbs that a zone's init answers: top, diff and export. All of it is the zone's own word. */
#include <limits.h>
#include <string.h>

#include "base/file.h"
#include "base/printable.h"
#include "base/scope.h"
#include "cli/archive_output.h"
#include "cli/client.h"
#include "cli/values.h"
#include "cli/verb.h"
#include "cli/views/processes.h"
#include "protocol/errand.h"

#define RECORD_BYTES (4 * PATH_MAX)
#define MAX_PROCESSES 100000

typedef int survey_reader(FILE *input, void *context, struct error *error);

static int survey(const char *method, const cJSON *params, survey_reader *reader, void *context,
		  struct error *error)
{
	static struct errand errand;
	scoped_json cJSON *request = cJSON_Duplicate(params, true);
	scoped_call struct call call = {0};
	struct error ignored;

	if (client_open_stream(&call, method, request, error))
		return -1;
	errand.fd = client_stream(&call);

	FILE *input = errand_open(&errand, "r");

	if (!input)
		return error_from_errno(error, "cannot read the zone's answer");

	int result = reader(input, context, error) ?: errand_await_exit(&errand, error);

	(void)fclose(input);
	return client_finish_copy(&call, result ? &ignored : error) ? -1 : result;
}

/* What does not fit is dropped. */
static bool read_record(FILE *input, int end, char record[RECORD_BYTES])
{
	size_t length = 0;
	int next;

	while ((next = getc(input)) != EOF && next != end)
		if (length < RECORD_BYTES - 1)
			record[length++] = (char)next;
	record[length] = '\0';
	return next != EOF;
}

static int read_processes(FILE *input, void *processes, struct error *error)
{
	char line[RECORD_BYTES];

	for (int count = 0; read_record(input, '\n', line); count++) {
		if (count == MAX_PROCESSES)
			return error_set(error, E2BIG, "the zone lists over %d processes",
					 MAX_PROCESSES);
		process_table_add(processes, line);
	}
	return 0;
}

static int top(struct invocation *invocation, struct error *error)
{
	struct process_table processes;

	json_set_string(invocation->params, "zone", invocation->operands[0]);
	if (process_table_open(&processes, invocation->operands + 1, error) ||
	    survey("top", invocation->params, read_processes, &processes, error))
		return -1;
	table_finish(&processes.table, stdout);
	return 0;
}

/* A name with a newline in it stays on its line. */
static int print_changes(FILE *input, void *context, struct error *error)
{
	static char change[RECORD_BYTES], line[RECORD_BYTES * PRINTABLE_ESCAPE_BYTES];

	(void)context;
	while (read_record(input, '\0', change)) {
		printable_copy(line, sizeof(line), change);
		if (puts(line) < 0)
			return error_from_errno(error, "cannot write the changes");
	}
	return 0;
}

static int diff(struct invocation *invocation, struct error *error)
{
	json_set_string(invocation->params, "zone", invocation->operands[0]);
	return survey("diff", invocation->params, print_changes, NULL, error);
}

static int pass_on(FILE *input, void *fd, struct error *error)
{
	static char chunk[STREAM_MAX_PAYLOAD_BYTES];

	for (size_t length; (length = fread(chunk, 1, sizeof(chunk), input));)
		if (file_write_fd(*(int *)fd, chunk, length))
			return error_from_errno(error, "cannot write the archive");
	return 0;
}

static int export_to(int fd, const cJSON *params, struct error *error)
{
	return survey("export", params, pass_on, &fd, error);
}

static int export(struct invocation *invocation, struct error *error)
{
	json_set_string(invocation->params, "zone", invocation->operands[0]);
	return archive_output(json_string(invocation->local, "output", "-"), export_to,
			      invocation->params, error);
}

static const struct cli_option export_options[] = {
	{"output", 'o', "FILE", "output", value_string, "Write this, and not standard output",
	 true},
	{0},
};

const struct verb survey_verbs[] = {
	{
		.name = "top",
		.operands = "ZONE [-ef | aux | -o COLUMNS]",
		.summary = "List a running zone's processes",
		.examples = "alcove top web\n"
			    "alcove top web -o pid,rss,args\n",
		.min_operands = 1,
		.max_operands = ANY_NUMBER,
		.takes_command = true,
		.run = top,
	},
	{
		.name = "diff",
		.operands = "ZONE",
		.summary = "List the files in which a zone differs from its image",
		.examples = "alcove diff job\n",
		.min_operands = 1,
		.max_operands = 1,
		.run = diff,
	},
	{
		.name = "export",
		.operands = "ZONE",
		.summary = "Write a zone's files to a tar archive, without its mounts",
		.examples = "alcove export job | tar -t\n",
		.options = export_options,
		.min_operands = 1,
		.max_operands = 1,
		.run = export,
	},
	{0},
};
