/* The verbs that watch zones. */
#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <sys/param.h>

#include "base/scope.h"
#include "base/timestamp.h"
#include "base/units.h"
#include "cli/client.h"
#include "cli/format/layout.h"
#include "cli/table.h"
#include "cli/terminal.h"
#include "cli/values.h"
#include "cli/verb.h"
#include "cli/views/events.h"
#include "cli/views/phrases.h"

#define FIRST_INTERVAL_MS 500
#define LIVE_INTERVAL_MS 1000
#define CLEAR_SCREEN "\033[H\033[2J"

static const cJSON *find_zone(const cJSON *sample, const char *id)
{
	const cJSON *zone = json_first(sample, "zones");

	while (zone && strcmp(json_string(zone, "id", ""), id) != 0)
		zone = zone->next;
	return zone;
}

static double growth(const cJSON *before, const cJSON *now, const char *key)
{
	return json_number(now, key, 0) - json_number(before, key, json_number(now, key, 0));
}

/* 100 is one whole CPU. */
static void add_cpu_percent(const cJSON *earlier, const cJSON *sample)
{
	cJSON *zone;

	cJSON_ArrayForEach(zone, json_get(sample, "zones"))
	{
		const cJSON *before = find_zone(earlier, json_string(zone, "id", ""));
		double used_us = growth(before, zone, "cpu_usage_us");
		double passed_ms = growth(before, zone, "sampled_ms");
		int64_t tenths = used_us > 0 && passed_ms > 0 ? (int64_t)(used_us / passed_ms) : 0;

		json_set(zone, "cpu_percent", cJSON_CreateNumber((double)tenths / 10));
	}
}

static struct units_text size_of(const cJSON *zone, const char *key)
{
	if (!json_get(zone, key))
		return (struct units_text){"-"};
	return units_format_size((uint64_t)json_integer(zone, key, 0));
}

static void print_usage(const cJSON *zone, bool is_whole)
{
	struct table table = table_with_headings(
		(const char *[]){"ID", "NAME", "CPU", "MEMORY / LIMIT", "WORKLOAD",
				 "DISK READ / WRITTEN", "PIDS", NULL});

	for (; zone; zone = zone->next) {
		table_add(&table, "%.*s", is_whole ? INT_MAX : SHORT_ID_LENGTH,
			  json_string(zone, "id", ""));
		table_add(&table, "%s", json_string(zone, "name", ""));
		table_add(&table, "%.1f%%", json_number(zone, "cpu_percent", 0));
		table_add(&table, "%s / %s", size_of(zone, "resident_bytes").text,
			  size_of(zone, "memory_bytes").text);
		table_add(&table, "%s", size_of(zone, "workload_memory_bytes").text);
		table_add(&table, "%s / %s", size_of(zone, "disk_read_bytes").text,
			  size_of(zone, "disk_written_bytes").text);
		table_add(&table, "%" PRId64, json_integer(zone, "pids", 0));
	}
	table_finish(&table, stdout);
}

/* Replaces the sample with one taken after the interval. */
static int resample(struct call *sample, const cJSON *params, int interval_ms, struct error *error)
{
	scoped_call struct call earlier = *sample;

	*sample = (struct call){0};
	poll(NULL, 0, interval_ms);
	if (client_call(sample, "stats", params, error))
		return -1;
	add_cpu_percent(earlier.result, sample->result);
	return 0;
}

static cJSON *make_usage_row(const cJSON *zone, bool is_whole)
{
	double used = json_number(zone, "resident_bytes", 0),
	       limit = json_number(zone, "memory_bytes", 1);
	cJSON *row = cJSON_CreateObject();

	json_set(row, "BlockIO",
		 phrase_format("%s / %s",
			       phrase_size(json_number(zone, "disk_read_bytes", 0), 3).text,
			       phrase_size(json_number(zone, "disk_written_bytes", 0), 3).text));
	json_set(row, "CPUPerc", phrase_format("%.2f%%", json_number(zone, "cpu_percent", 0)));
	json_set(row, "Container",
		 json_get(zone, "operand")
			 ? cJSON_Duplicate(json_get(zone, "operand"), false)
			 : phrase_format("%.*s", SHORT_ID_LENGTH, json_string(zone, "id", "")));
	json_set(row, "ID",
		 phrase_format("%.*s", is_whole ? INT_MAX : SHORT_ID_LENGTH,
			       json_string(zone, "id", "")));
	json_set(row, "MemPerc", phrase_format("%.2f%%", 100 * used / limit));
	json_set(row, "MemUsage",
		 phrase_format("%s / %s", phrase_binary_size(used).text,
			       phrase_binary_size(limit).text));
	phrase_copy_string(row, "Name", zone, "name");
	json_set(row, "NetIO",
		 phrase_format("%s / %s", phrase_size(json_number(zone, "bytes_in", 0), 3).text,
			       phrase_size(json_number(zone, "bytes_out", 0), 3).text));
	json_set(row, "PIDs", phrase_format("%" PRId64, json_integer(zone, "pids", 0)));
	return row;
}

static const struct listing usage_listing = {
	(const struct heading[]){{"BlockIO", "BLOCK I/O"},
				 {"CPUPerc", "CPU %"},
				 {"Container", "CONTAINER"},
				 {"ID", "CONTAINER ID"},
				 {"MemPerc", "MEM %"},
				 {"MemUsage", "MEM USAGE / LIMIT"},
				 {"Name", "NAME"},
				 {"NetIO", "NET I/O"},
				 {"PIDs", "PIDS"},
				 {0}},
	"{{.ID}}\t{{.Name}}\t{{.CPUPerc}}\t{{.MemUsage}}\t{{.MemPerc}}\t{{.NetIO}}\t{{.BlockIO}}\t{{.PIDs}}",
	make_usage_row,
};

/* A zone that has gone meanwhile has sent nothing. */
static void add_for_template(cJSON *zone, char *const *operand)
{
	const char *id = json_string(zone, "id", "");
	scoped_json cJSON *params = cJSON_CreateObject();
	scoped_call struct call call = {0};
	struct error ignored;

	json_set_string(params, "zone", id);
	client_call(&call, "network", params, &ignored);
	phrase_copy_number(zone, "bytes_in", call.result, "bytes_in");
	phrase_copy_number(zone, "bytes_out", call.result, "bytes_out");
	for (; *operand; operand++)
		if (!strcmp(*operand, json_string(zone, "name", "")) ||
		    !strncmp(*operand, id, strlen(*operand)))
			json_set_string(zone, "operand", *operand);
}

static int print_sample(const struct invocation *invocation, const struct layout *layout,
			const cJSON *sample, struct error *error)
{
	cJSON *zones = json_get(sample, "zones");

	if (json_is_true(invocation->local, "json")) {
		verb_print_json(zones);
	} else if (layout->template) {
		for (cJSON *zone = zones->child; zone; zone = zone->next)
			add_for_template(zone, invocation->operands);
		return layout_print_all(layout, zones->child, stdout, error);
	} else {
		print_usage(zones->child, layout->is_whole);
	}
	return 0;
}

static int stats(struct invocation *invocation, struct error *error)
{
	bool is_live = !json_is_true(invocation->local, "json") &&
		       !json_is_true(invocation->local, "no_stream") && isatty(STDOUT_FILENO);
	scoped_layout struct layout layout = {0};
	scoped_call struct call sample = {0};

	for (char **zone = invocation->operands; *zone; zone++)
		json_append_string(json_ensure_array(invocation->params, "zones"), *zone);
	if (layout_open(&layout, invocation->local, &usage_listing, error) ||
	    client_call(&sample, "stats", invocation->params, error) ||
	    resample(&sample, invocation->params, FIRST_INTERVAL_MS, error))
		return -1;
	while (is_live)
		if (output_write(STREAM_STDOUT, CLEAR_SCREEN, strlen(CLEAR_SCREEN), error) ||
		    print_sample(invocation, &layout, sample.result, error) ||
		    resample(&sample, invocation->params, LIVE_INTERVAL_MS, error))
			return -1;
	return print_sample(invocation, &layout, sample.result, error);
}

static void print_event(const cJSON *event, bool is_json)
{
	scoped_memory char *line = cJSON_PrintUnformatted(event);

	if (is_json) {
		puts(line);
		return;
	}
	printf("%s  %-9s  %.12s  %s", json_string(event, "time", ""),
	       json_string(event, "type", ""), json_string(event, "zone", ""),
	       json_string(event, "name", ""));
	if (json_get(event, "rule"))
		printf("  (%s)", json_string(event, "rule", ""));
	else if (json_get(event, "reason"))
		printf("  (%s, %" PRId64 ")", json_string(event, "reason", ""),
		       json_integer(event, "exit_code", 0));
	if (json_get(event, "health"))
		printf("  (%s)", json_string(event, "health", ""));
	putchar('\n');
}

struct watcher {
	struct layout layout;
	struct filter filter;
	int64_t until_ms; /* 0: for ever */
	bool is_json;
};

static void watcher_release(struct watcher *watcher)
{
	layout_release(&watcher->layout);
	filter_release(&watcher->filter);
}

static int show_event(const struct watcher *watcher, const cJSON *event, struct error *error)
{
	scoped_json cJSON *facts = event_facts(event), *fields = event_fields(event);

	if (!filter_matches(&watcher->filter, facts) ||
	    (watcher->until_ms && phrase_time_ms(event, "time") > watcher->until_ms))
		return 0;
	if (watcher->layout.template)
		return layout_print(&watcher->layout, fields, stdout, error);
	print_event(event, watcher->is_json);
	return 0;
}

/* Otherwise a misspelt field would show only with the first event. */
static int try_template(const struct layout *layout, struct error *error)
{
	scoped_json cJSON *fields = event_fields(NULL);
	scoped_text struct byte_queue text = {0};

	return layout->template && template_run(layout->template, fields, &text, error) &&
			       error->code == ENOENT
		       ? -1
		       : 0;
}

static int follow_events(const struct watcher *watcher, struct api_reader *reader,
			 struct error *error)
{
	while (!fflush(stdout)) {
		int64_t left_ms =
			watcher->until_ms ? MAX(watcher->until_ms - timestamp_now(), 0) : -1;
		scoped_json cJSON *event =
			left_ms ? api_read(reader, SIZE_MAX, (int)MIN(left_ms, INT_MAX), error)
				: NULL;

		if (!left_ms)
			return 0;
		if (!event && error->code != ETIMEDOUT)
			return error_set(
				error, EPIPE,
				"the events have ended: the agent stopped, or this reader fell too far behind");
		if (event && show_event(watcher, event, error))
			return -1;
	}
	return error_from_errno(error, "cannot write the events");
}

static int events(struct invocation *invocation, struct error *error)
{
	const cJSON *options = invocation->local;
	__attribute__((cleanup(watcher_release))) struct watcher watcher = {
		.until_ms = json_integer(options, "until", 0),
		.is_json = json_is_true(options, "json")};
	scoped_call struct call call = {0};

	if (layout_open(&watcher.layout, options, NULL, error) ||
	    try_template(&watcher.layout, error) ||
	    filter_open(&watcher.filter, event_filter_keys, options, error))
		return -1;
	if (watcher.until_ms && !json_get(invocation->params, "since_ms") &&
	    watcher.until_ms <= timestamp_now())
		json_set_integer(invocation->params, "since_ms", 0);
	if (watcher.layout.template || watcher.filter.terms.count || invocation->params->child)
		json_set_bool(invocation->params, "details", true);
	if (client_call(&call, "events", invocation->params, error))
		return -1;
	for (const cJSON *event = json_first(call.result, "past"); event; event = event->next)
		if (show_event(&watcher, event, error))
			return -1;
	return follow_events(&watcher, &call.reader, error);
}

static const struct cli_option stats_options[] = {
	{"no-stream", 0, NULL, "no_stream", NULL, "Print one table, even on a terminal", true},
	{"all", 'a', NULL, "all", NULL, "Include zones that are not running", false},
	{"no-trunc", 0, NULL, "no_trunc", NULL, "Print whole ids", true},
	FORMAT_OPTION(0),
	JSON_OPTION,
	{0},
};

static const struct cli_option events_options[] = {
	{"since", 0, "TIME", "since_ms", value_moment,
	 "Begin with those since then, of the agent's last 256", false},
	{"until", 0, "TIME", "until", value_moment, "End at that time", true},
	FILTER_OPTION('f', "Only those of this container, event, image or label"),
	FORMAT_OPTION(0),
	JSON_OPTION,
	{0},
};

const struct verb monitor_verbs[] = {
	{
		.name = "stats",
		.operands = "[ZONE...]",
		.summary = "Show the CPU, memory and disk that zones use",
		.examples = "alcove stats\n"
			    "alcove stats --json web | jq '.[0].cpu_percent'\n",
		.options = stats_options,
		.max_operands = ANY_NUMBER,
		.run = stats,
	},
	{
		.name = "events",
		.summary = "Print what happens to zones, as it happens",
		.examples = "alcove events --json | jq 'select(.type == \"stopped\")'\n",
		.options = events_options,
		.run = events,
	},
	{0},
};
