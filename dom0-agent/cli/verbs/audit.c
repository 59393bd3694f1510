/* The verbs for the audit log, and the one for metrics. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/file.h"
#include "base/line_reader.h"
#include "base/scope.h"
#include "base/timestamp.h"
#include "base/units.h"
#include "cli/client.h"
#include "cli/values.h"
#include "cli/verb.h"

#define SEAL_START "{\"version\":1,\"first\":"

/* The agent writes nothing else, but a damaged log may hold anything. */
static void print_plainly(const char *text, size_t length)
{
	for (size_t i = 0; i < length; i++)
		putchar(text[i] >= ' ' && text[i] <= '~' ? text[i] : '?');
}

static void print_padded(const char *text, int width)
{
	print_plainly(text, strlen(text));
	printf("%*s", width > (int)strlen(text) ? width - (int)strlen(text) : 0, "");
}

static bool is_worth_showing(const cJSON *record, const cJSON *member)
{
	static const char *const left_out[] = {"version", "seq",  "prev", "time",
					       "type",	  "zone", "name", "last_time"};

	for (size_t i = 0; i < ARRAY_LENGTH(left_out); i++)
		if (!strcmp(member->string, left_out[i]))
			return false;
	if (json_integer(record, "count", 0) == 1 &&
	    (!strcmp(member->string, "count") || !strcmp(member->string, "first_time")))
		return false;
	return !cJSON_IsNull(member);
}

/* Text with a blank or a quote is quoted, so that it cannot pass for another member. */
static void print_member(const cJSON *member)
{
	const char *text = cJSON_GetStringValue(member);
	scoped_memory char *json = cJSON_PrintUnformatted(member);

	putchar(' ');
	print_padded(member->string, 0);
	putchar('=');
	print_padded(text && *text && !strpbrk(text, " \"") ? text : json, 0);
}

static void print_record(const struct line_reader *reader)
{
	struct error ignored;
	scoped_json cJSON *record = json_parse(reader->line, &ignored);

	if (!cJSON_IsObject(record)) {
		print_plainly(reader->line, reader->length);
		return;
	}
	print_padded(json_string(record, "time", ""), 26);
	print_padded(json_string(record, "name", "-"), 13);
	putchar(' ');
	print_padded(json_string(record, "type", ""), 14);
	for (const cJSON *member = record->child; member; member = member->next)
		if (is_worth_showing(record, member))
			print_member(member);
}

static int print_records(struct line_reader *reader, bool is_json, const cJSON *params,
			 struct error *error)
{
	const char *zone = json_string(params, "zone", NULL);
	bool has_since = json_get(params, "since_ms");

	for (bool has_any = false; !ferror(stdout); has_any = true) {
		if (line_reader_next(reader, error) <= 0 || !reader->has_newline)
			return error_set(error, EPIPE, "the agent stopped before the last record");

		bool is_seal = !strncmp(reader->line, SEAL_START, strlen(SEAL_START));

		if (is_seal && zone && !has_since && !has_any)
			return error_set(error, ESRCH, "the audit log has no record of zone '%s'",
					 zone);
		/* Only the whole log can be verified. */
		if (is_seal && (zone || has_since || !is_json))
			return 0;
		if (is_json)
			print_plainly(reader->line, reader->length);
		else
			print_record(reader);
		putchar('\n');
		if (is_seal)
			return 0;
	}
	return 0;
}

static int show(struct invocation *invocation, struct error *error)
{
	scoped_call struct call call = {0};

	if (client_call(&call, "audit", invocation->params, error))
		return -1;
	if (!json_is_true(call.result, "recording"))
		(void)fputs("alcove: the settings have recording turned off\n", stderr);

	scoped_line_reader struct line_reader reader = {.fd = call.reader.socket,
							.left_bytes = UINT64_MAX};

	byte_queue_append(&reader.pending, call.reader.buffer, call.reader.length);
	return print_records(&reader, json_is_true(invocation->local, "json"), invocation->params,
			     error);
}

static int open_input(const char *path, struct error *error)
{
	int fd = strcmp(path, "-") ? open(path, O_RDONLY | O_CLOEXEC) : dup(STDIN_FILENO);

	return fd < 0 ? error_from_errno(error, "cannot open %s", path) : fd;
}

static int verify(struct invocation *invocation, struct error *error)
{
	const char *path = invocation->operands[0];
	scoped_fd int fd = path ? open_input(path, error) : -1;
	scoped_call struct call call = {0};

	if ((path && fd < 0) || client_send(&call, "audit.verify", invocation->params, fd, error) ||
	    client_receive(&call, error))
		return -1;

	const cJSON *report = call.result, *problem = json_first(report, "problems");

	if (json_is_true(invocation->local, "json"))
		verb_print_json(report);
	else if (!problem && !strcmp(json_string(report, "kind", ""), "report"))
		puts("Intact: a signed report");
	else if (!problem)
		printf("Intact: records %" PRId64 " to %" PRId64 "%s%s\n",
		       json_integer(report, "first", 0), json_integer(report, "last", 0),
		       json_string(report, "sealed", NULL) ? ", sealed at " : "",
		       json_string(report, "sealed", ""));
	for (const cJSON *each = problem; each; each = each->next)
		(void)fprintf(stderr, "alcove: %s has %s\n", path ?: "the audit log",
			      cJSON_GetStringValue(each));
	return problem ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int print_text(const char *method, struct error *error)
{
	scoped_call struct call call = {0};

	if (client_call(&call, method, NULL, error))
		return -1;
	(void)fputs(json_string(call.result, "text", ""), stdout);
	return 0;
}

static int show_key(struct invocation *invocation, struct error *error)
{
	(void)invocation;
	return print_text("audit.key", error);
}

static int show_digest(struct invocation *invocation, struct error *error)
{
	scoped_call struct call call = {0};

	for (char **word = invocation->operands; *word; word++)
		json_append_string(json_ensure_array(invocation->params, "command"), *word);
	if (client_call(&call, "audit.digest", invocation->params, error))
		return -1;
	puts(json_string(call.result, "text", ""));
	return 0;
}

static int show_metrics(struct invocation *invocation, struct error *error)
{
	(void)invocation;
	return print_text("metrics", error);
}

static int value_key_file(cJSON *object, const char *key, const char *value, struct error *error)
{
	scoped_memory char *text = file_read_text(AT_FDCWD, value, 64 * KIB, error);

	return text ? value_string(object, key, text, error) : -1;
}

static const struct cli_option show_options[] = {
	{"zone", 0, "ZONE", "zone", value_string, "Only this zone, which may have been removed",
	 false},
	{"since", 0, "TIME", "since_ms", value_moment,
	 "Only from then on: 10m, 2025-01-31T23:59:00Z or a Unix time", false},
	JSON_OPTION,
	{0},
};

static const struct cli_option verify_options[] = {
	{"key", 0, "FILE", "key", value_key_file, "Trust this public key, not this host's", false},
	JSON_OPTION,
	{0},
};

const struct verb audit_verbs[] = {
	{
		.name = "audit",
		.summary = "Print the audit log",
		.examples = "alcove audit --zone job --since 10m\n"
			    "alcove audit --json | jq 'select(.type == \"denied\")'\n",
		.options = show_options,
		.run = show,
	},
	{
		.name = "audit verify",
		.operands = "[FILE]",
		.summary = "Look for edits, gaps and a cut tail in the log, a copy or a report",
		.examples = "alcove audit verify\n"
			    "alcove audit --json >copy.jsonl && alcove audit verify copy.jsonl\n",
		.options = verify_options,
		.max_operands = 1,
		.run = verify,
	},
	{
		.name = "audit key",
		.summary = "Print the public key that verifies this host's log",
		.examples = "alcove audit key >host.pem\n",
		.run = show_key,
	},
	{
		.name = "audit digest",
		.operands = "WORD...",
		.summary =
			"Print the digest that the log would have for a command or a label's value",
		.examples = "alcove audit digest mysql -phunter2\n",
		.min_operands = 1,
		.max_operands = ANY_NUMBER,
		.takes_command = true,
		.run = show_digest,
	},
	{
		.name = "metrics",
		.summary = "Print the metrics that Prometheus would scrape",
		.examples = "alcove metrics | grep denials\n",
		.run = show_metrics,
	},
	{0},
};
