#include "agent/audit/report/page.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/byte_queue.h"
#include "base/memory.h"
#include "base/scope.h"

/* A mark comes first on its line, where no text of the zone's can stand. */
#define ZONES_WORD "* "
#define HOSTS_WORD "  "
#define ELLIPSIS "..."

#define COMMAND_ROWS 6
#define FAILURE_ROWS 3 /* of those */
#define FILE_ROWS 6
#define UNTRACKED_ROWS 2

static void append_plainly(struct byte_queue *page, const char *text, size_t length)
{
	for (size_t i = 0; i < length; i++)
		byte_queue_append(page, text[i] >= ' ' && text[i] <= '~' ? text + i : "?", 1);
}

/* A long line loses its middle, since the end of a host's name or of a path says the most. */
__attribute__((format(printf, 2, 3))) static void add_line(struct byte_queue *page,
							   const char *format, ...)
{
	const size_t head = 60, tail = PAGE_COLUMNS - head - strlen(ELLIPSIS);
	scoped_memory char *line = NULL;
	va_list arguments;

	va_start(arguments, format);
	if (vasprintf(&line, format, arguments) < 0)
		abort();
	va_end(arguments);

	size_t length = strlen(line);

	append_plainly(page, line, length > PAGE_COLUMNS ? head : length);
	if (length > PAGE_COLUMNS) {
		append_plainly(page, ELLIPSIS, strlen(ELLIPSIS));
		append_plainly(page, line + length - tail, tail);
	}
	byte_queue_append(page, "\n", 1);
}

static void add_blank(struct byte_queue *page)
{
	byte_queue_append(page, "\n", 1);
}

static const char *text_of(const cJSON *object, const char *key)
{
	return json_string(object, key, "");
}

static const char *mark_of(const cJSON *object)
{
	return strcmp(text_of(object, "reported_by"), "zone") ? HOSTS_WORD : ZONES_WORD;
}

static int length_of(const cJSON *section, const char *key)
{
	return cJSON_GetArraySize(json_get(section, key));
}

static void add_head(struct byte_queue *page, const cJSON *report)
{
	const char *removed = json_string(report, "removed", NULL);

	add_line(page, PAGE_TITLE "%s", text_of(report, "name"));
	add_line(page, "Zone   %s", text_of(report, "zone"));
	add_line(page, "Image  %s %.19s", json_string(report, "image", "unknown"),
		 text_of(report, "image_digest"));
	add_line(page, "State  %s%s%s; created %s", text_of(report, "state"), removed ? " " : "",
		 removed ?: "", json_string(report, "created", "at an unknown time"));
	add_line(page, "Made   %s, from the audit log up to record %" PRId64,
		 text_of(report, "time"), json_integer(json_get(report, "log"), "last", 0));
	add_line(page, ZONES_WORD "marks what is only the zone's own word: an exit status, a "
				  "program, a change not applied.");
}

static void add_gaps(struct byte_queue *page, const cJSON *gap)
{
	if (!gap)
		return;
	add_blank(page);
	add_line(page, "This report is incomplete");
	for (; gap; gap = gap->next)
		add_line(page, HOSTS_WORD "%s", text_of(gap, "text"));
}

static char *join_words(const cJSON *entry)
{
	const cJSON *words = json_get(entry, "command");
	struct byte_queue line = {0};

	if (!cJSON_GetArraySize(words))
		return memory_printf(cJSON_IsArray(words) ? "(the image's command)" : "(unknown)");
	for (const cJSON *word = words->child; word; word = word->next) {
		const char *text = cJSON_GetStringValue(word) ?: "";
		const char *quote = *text && !strpbrk(text, " '\"") ? ""
				    : strchr(text, '\'')	    ? "\""
								    : "'";
		scoped_memory char *part =
			memory_printf("%s%s%s%s", quote, text, quote, word->next ? " " : "");

		byte_queue_append(&line, part, strlen(part) + !word->next);
	}
	return line.storage;
}

static char *tell_ending(const cJSON *entry)
{
	const char *reason = json_string(entry, "reason", NULL);

	if (!reason)
		return memory_printf(json_get(entry, "error") ? "not started" : "no exit status");
	return memory_printf("%s %" PRId64, strcmp(reason, "exited") ? reason : "exit",
			     json_integer(entry, "exit_code", 0));
}

static bool is_main(const cJSON *entry)
{
	return !strcmp(text_of(entry, "kind"), "main");
}

static bool has_failed(const cJSON *entry)
{
	return json_integer(entry, "exit_code", 0) || json_get(entry, "error");
}

struct choice {
	const cJSON *entries[COMMAND_ROWS];
	int count;
};

static bool is_chosen(const struct choice *choice, const cJSON *entry)
{
	for (int i = 0; i < choice->count; i++)
		if (choice->entries[i] == entry)
			return true;
	return false;
}

/* is_wanted may be NULL for any. */
static void choose_latest(struct choice *choice, const cJSON *first, int most,
			  bool (*is_wanted)(const cJSON *entry))
{
	/* The first item's prev is the last. */
	for (const cJSON *entry = first ? first->prev : NULL;
	     entry && most && choice->count < COMMAND_ROWS;
	     entry = entry == first ? NULL : entry->prev)
		if (!is_chosen(choice, entry) && (!is_wanted || is_wanted(entry))) {
			choice->entries[choice->count++] = entry;
			most--;
		}
}

static void add_commands(struct byte_queue *page, const cJSON *section)
{
	const cJSON *first = json_first(section, "entries");
	int64_t count = json_integer(section, "count", 0);
	struct choice choice = {0};

	choose_latest(&choice, first, 1, is_main);
	choose_latest(&choice, first, FAILURE_ROWS, has_failed);
	choose_latest(&choice, first, COMMAND_ROWS, NULL);
	add_blank(page);
	add_line(page, "Commands: %" PRId64 ", of which %" PRId64 " failed%s", count,
		 json_integer(section, "failed", 0),
		 count > choice.count
			 ? "; here are the main one, the latest failures and the latest"
			 : "");
	for (const cJSON *entry = first; entry; entry = entry->next) {
		if (!is_chosen(&choice, entry))
			continue;

		scoped_memory char *words = join_words(entry), *ending = tell_ending(entry);
		const char *time = strchr(text_of(entry, "time"), 'T') ?: "T";

		add_line(page, "%s%-8.8s  %-6s  %-14s  %s", mark_of(entry), time + 1,
			 text_of(entry, "kind"), ending, words);
	}
}

static void add_untracked(struct byte_queue *page, const cJSON *section)
{
	const cJSON *source = json_first(section, "untracked");
	int more = length_of(section, "untracked") - UNTRACKED_ROWS;

	for (int row = 1; source && row <= UNTRACKED_ROWS; row++, source = source->next) {
		scoped_memory char *rest = memory_printf(" and %d more", more);

		add_line(page,
			 HOSTS_WORD "Writable without review, so changes are not tracked: %s%s",
			 cJSON_GetStringValue(source),
			 row == UNTRACKED_ROWS && more > 0 ? rest : "");
	}
}

static void add_paths(struct byte_queue *page, const cJSON *section)
{
	const cJSON *entry = json_first(section, "entries");
	bool is_partial =
		length_of(section, "entries") > FILE_ROWS || json_is_true(section, "lacks_paths");

	add_line(page,
		 "Files changed: %" PRId64 " applied, %" PRId64 " pending*, %" PRId64
		 " discarded*%s",
		 json_integer(section, "applied", 0), json_integer(section, "pending", 0),
		 json_integer(section, "discarded", 0), is_partial ? "; here are some" : "");
	for (int row = 0; entry && row < FILE_ROWS; row++, entry = entry->next) {
		bool is_again = json_is_true(entry, "was_applied") &&
				strcmp(text_of(entry, "fate"), "applied") != 0;

		add_line(page, "%s%-9s%s  %s %s", mark_of(entry), text_of(entry, "fate"),
			 is_again ? " (applied before)" : "", text_of(entry, "status"),
			 text_of(entry, "path"));
	}
	if (json_is_true(section, "has_run_since"))
		add_line(page, HOSTS_WORD "Counted at %s, and the zone has run since",
			 text_of(section, "checked"));
}

static void add_files(struct byte_queue *page, const cJSON *section)
{
	add_blank(page);
	if (json_string(section, "checked", NULL) || json_first(section, "entries"))
		add_paths(page, section);
	else if (json_first(section, "reviewed"))
		add_line(page,
			 "Files changed: unknown, since its review mounts were never looked at");
	else
		add_line(page, "Files changed: no review mount is on record");
	add_untracked(page, section);
}

static char *tell_place(const cJSON *entry)
{
	int64_t port = json_integer(entry, "port", 0);
	const char *host = json_string(entry, "host", "-");

	return port ? memory_printf(strchr(host, ':') ? "[%s]:%" PRId64 : "%s:%" PRId64, host, port)
		    : memory_printf("%s", host);
}

/* Each topic's entries have some of these. */
static void add_counted_row(struct byte_queue *page, const char *mark, const cJSON *entry)
{
	static const char *const before[] = {"reason", "secret", "protocol"};
	scoped_memory char *place = tell_place(entry), *start = memory_printf("%s", "");
	const char *request = json_string(entry, "request", NULL);
	int64_t count = json_integer(entry, "count", 0);

	if (json_get(entry, "program")) {
		add_line(page, "%s%8" PRId64 "  uid %-5" PRId64 "  %s", mark, count,
			 json_integer(entry, "uid", 0), text_of(entry, "program"));
		return;
	}
	for (size_t i = 0; i < ARRAY_LENGTH(before); i++) {
		scoped_memory char *earlier = start;
		const char *text = text_of(entry, before[i]);

		start = memory_printf("%s%s%s", earlier, text, *text ? "  " : "");
	}
	add_line(page, "%s%8" PRId64 "  %s%s%s%s", mark, count, start, place, request ? "  " : "",
		 request ?: "");
}

static void add_counted(struct byte_queue *page, const cJSON *section, const char *title, int rows,
			const char *remark)
{
	const cJSON *entry = json_first(section, "entries");
	int length = length_of(section, "entries");
	bool has_unlisted = json_integer(section, "unlisted", 0);
	scoped_memory char *share = memory_printf("; here are the top %d of %s%d", rows,
						  has_unlisted ? "over " : "", length);

	add_blank(page);
	add_line(page, "%s: %" PRId64 "%s%s", title, json_integer(section, "count", 0), remark,
		 length > rows || has_unlisted ? share : "");
	for (int row = 0; entry && row < rows; row++, entry = entry->next)
		add_counted_row(page, mark_of(section), entry);
}

char *page_render(const cJSON *report)
{
	const char *action = json_string(report, "denial_limit", NULL);
	scoped_memory char *limit =
		memory_printf(", at which its policy said to %s it", action ?: "");
	scoped_memory char *lookups =
		memory_printf(" connections, and %" PRId64 " look-ups",
			      json_integer(json_get(report, "lookups"), "count", 0));
	struct byte_queue page = {0};

	add_head(&page, report);
	add_gaps(&page, json_first(report, "gaps"));
	add_commands(&page, json_get(report, "commands"));
	add_counted(&page, json_get(report, "programs"), "Programs started", 3, "*");
	add_files(&page, json_get(report, "files"));
	add_counted(&page, json_get(report, "hosts"), "Hosts reached", 4, lookups);
	add_counted(&page, json_get(report, "requests"), "Requests inside opened TLS", 4, "");
	add_counted(&page, json_get(report, "secrets"), "Uses of secrets", 3, "");
	add_counted(&page, json_get(report, "denials"), "Denials", 4, action ? limit : "");
	add_blank(&page);
	byte_queue_append(&page, "", 1);
	return page.storage;
}
