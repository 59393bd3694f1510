/* alcove logs. The agent opens the files, and the reading is done here. */
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/timestamp.h"
#include "cli/client.h"
#include "cli/terminal.h"
#include "cli/values.h"
#include "cli/verb.h"
#include "protocol/zone_log.h"

/* For a user who may not watch root's files. */
#define POLL_INTERVAL_MS 100

struct view {
	uint64_t skipped_lines; /* still to pass over */
	bool is_console, has_times;
	uint64_t since_ns, until_ns;
	/* By stream. A line counts from the time of its first byte. */
	bool is_mid_line[STREAM_STDERR + 1], is_line_shown[STREAM_STDERR + 1];
};

static char bytes[STREAM_MAX_PAYLOAD_BYTES];

/* Steps over up to *count lines, and returns the number of bytes in them. */
static size_t pass_lines(size_t length, uint64_t *count)
{
	size_t passed = 0;

	while (*count && passed < length) {
		const char *end = memchr(bytes + passed, '\n', length - passed);

		passed = end ? (size_t)(end - bytes) + 1 : length;
		*count -= end != NULL;
	}
	return passed;
}

/* Finds how many lines come before the last tail of them. With none wanted, moves the reader. */
static int seek_tail(struct zone_log_reader *reader, uint64_t tail, uint64_t *skipped_lines,
		     struct error *error)
{
	struct zone_log_reader scout = *reader;
	struct zone_log_record record;
	uint64_t uncounted = UINT64_MAX;
	bool ends_mid_line = false;
	int result;

	while ((result = zone_log_read(&scout, &record, bytes, error)) > 0) {
		pass_lines(record.length, &uncounted);
		ends_mid_line = bytes[record.length - 1] != '\n';
	}

	uint64_t lines = UINT64_MAX - uncounted + ends_mid_line;

	if (tail)
		*skipped_lines = lines > tail ? lines - tail : 0;
	else
		*reader = scout;
	return result;
}

/* The console is not the workload's own stream, so it takes the guarded way. */
static int print_text(const char *text, size_t length, struct error *error)
{
	if (fwrite(text, 1, length, stdout) != length || fflush(stdout))
		return error_from_errno(error, "cannot write the log");
	return 0;
}

static int print_bytes(const struct view *view, enum stream_type stream, const char *text,
		       size_t length, struct error *error)
{
	return view->is_console ? print_text(text, length, error)
				: output_write(stream, text, length, error);
}

static int print_time(const struct view *view, const struct zone_log_record *record,
		      struct error *error)
{
	scoped_memory char *text =
		memory_printf("%.19s.%09" PRIu64 "Z ",
			      timestamp_format((int64_t)(record->realtime_ns / NS_PER_MS)).text,
			      (uint64_t)(record->realtime_ns % NS_PER_SECOND));

	return print_bytes(view, record->stream, text, strlen(text), error);
}

/* The text is one line, or a part of one. */
static int print_piece(struct view *view, const struct zone_log_record *record, const char *text,
		       size_t length, struct error *error)
{
	bool starts_line = !view->is_mid_line[record->stream];
	bool *is_shown = &view->is_line_shown[record->stream];

	view->is_mid_line[record->stream] = text[length - 1] != '\n';
	if (starts_line)
		*is_shown = record->realtime_ns >= view->since_ns &&
			    record->realtime_ns <= view->until_ns;
	if (!*is_shown)
		return 0;
	if (starts_line && view->has_times && print_time(view, record, error))
		return -1;
	return print_bytes(view, record->stream, text, length, error);
}

static int print_records(struct zone_log_reader *reader, struct view *view, struct error *error)
{
	bool is_by_line = view->has_times || view->since_ns || view->until_ns != UINT64_MAX;
	struct zone_log_record record;
	int result;

	while ((result = zone_log_read(reader, &record, bytes, error)) > 0) {
		const char *end = bytes + record.length, *next;

		for (const char *at = bytes + pass_lines(record.length, &view->skipped_lines);
		     at < end; at = next) {
			next = is_by_line ? memchr(at, '\n', (size_t)(end - at)) : NULL;
			next = next ? next + 1 : end;
			if (print_piece(view, &record, at, (size_t)(next - at), error))
				return -1;
		}
	}
	return result;
}

/* For poll(): how long a follower may sleep. */
static int time_left_ms(const struct view *view)
{
	uint64_t now_ns = clock_realtime_ns();

	if (view->until_ns == UINT64_MAX)
		return -1;
	return now_ns > view->until_ns
		       ? 0
		       : (int)MIN((view->until_ns - now_ns) / NS_PER_MS + 1, INT_MAX);
}

/* The year 9999 does not fit. */
static uint64_t read_moment_ns(const cJSON *options, const char *key, uint64_t fallback)
{
	uint64_t time_ms = (uint64_t)json_integer(options, key, 0);

	return time_ms ? MIN(time_ms, UINT64_MAX / NS_PER_MS) * NS_PER_MS : fallback;
}

static int watch_files(const int fds[2])
{
	scoped_fd int changes = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);

	for (int i = 0; i < 2; i++) {
		scoped_memory char *path = memory_printf("/proc/self/fd/%d", fds[i]);

		if (inotify_add_watch(changes, path, IN_MODIFY) < 0)
			return -1;
	}
	return take_fd(&changes);
}

static int follow(struct zone_log_reader *reader, int pidfd, struct view *view, struct error *error)
{
	scoped_fd int changes = watch_files(reader->fds);
	struct pollfd wanted[] = {{.fd = pidfd, .events = POLLIN},
				  {.fd = changes, .events = POLLIN}};

	for (int left_ms; !wanted[0].revents && (left_ms = time_left_ms(view));) {
		if (print_records(reader, view, error))
			return -1;
		poll(wanted, 2, changes < 0 ? POLL_INTERVAL_MS : left_ms);
		if (wanted[1].revents && read(changes, bytes, sizeof(bytes)) < 0)
			return error_from_errno(error, "cannot watch the log");
	}
	return 0;
}

static int logs(struct invocation *invocation, struct error *error)
{
	int64_t tail = json_integer(invocation->local, "tail", -1);
	scoped_call struct call call = {0};
	struct view view = {.is_console = json_is_true(invocation->params, "console"),
			    .has_times = json_is_true(invocation->local, "times"),
			    .since_ns = read_moment_ns(invocation->local, "since", 0),
			    .until_ns = read_moment_ns(invocation->local, "until", UINT64_MAX)};

	json_set_string(invocation->params, "zone", invocation->operands[0]);
	if (client_call(&call, "logs", invocation->params, error) ||
	    client_require_descriptors(&call, error))
		return -1;

	struct zone_log_reader reader = {.fds = {call.reader.fds[0], call.reader.fds[1]}};
	int pidfd = call.reader.fds[2];

	if (tail >= 0 && seek_tail(&reader, (uint64_t)tail, &view.skipped_lines, error))
		return -1;
	if (pidfd >= 0 && json_is_true(invocation->local, "follow") &&
	    follow(&reader, pidfd, &view, error))
		return -1;
	return print_records(&reader, &view, error);
}

static const struct cli_option logs_options[] = {
	{"follow", 'f', NULL, "follow", NULL, "Keep printing until the zone ends", true},
	{"tail", 'n', "N", "tail", value_tail, "Start with the last N lines", true},
	{"since", 0, "TIME", "since", value_moment,
	 "Only from then on: 10m, 2025-01-31T23:59:00Z or a Unix time", true},
	{"until", 0, "TIME", "until", value_moment, "Only up to then", true},
	{"timestamps", 't', NULL, "times", NULL, "Put its time before each line", true},
	REFUSED_OPTION("details", 0, "the log has no attributes; 'alcove inspect' has the labels"),
	{"console", 0, NULL, "console", NULL, "Print the kernel's messages instead", false},
	{0},
};

const struct verb logs_verbs[] = {
	{
		.name = "logs",
		.operands = "ZONE",
		.summary = "Print what a zone's main process has written",
		.examples = "alcove logs -f --tail 20 web\n"
			    "alcove logs --console crashed-zone\n",
		.options = logs_options,
		.min_operands = 1,
		.max_operands = 1,
		.runs_on_host = true,
		.run = logs,
	},
	{0},
};
