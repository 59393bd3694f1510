/* The verbs that watch zones. */
#include <inttypes.h>
#include <poll.h>
#include <string.h>

#include "base/scope.h"
#include "base/units.h"
#include "cli/client.h"
#include "cli/table.h"
#include "cli/terminal.h"
#include "cli/verb.h"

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

static void print_usage(const cJSON *zone)
{
	struct table table = table_with_headings(
		(const char *[]){"ID", "NAME", "CPU", "MEMORY / LIMIT", "WORKLOAD",
				 "DISK READ / WRITTEN", "PIDS", NULL});

	for (; zone; zone = zone->next) {
		table_add(&table, "%.12s", json_string(zone, "id", ""));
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

static int stats(struct invocation *invocation, struct error *error)
{
	bool is_json = json_is_true(invocation->local, "json");
	bool is_live =
		!is_json && !json_is_true(invocation->local, "no_stream") && isatty(STDOUT_FILENO);
	scoped_call struct call sample = {0};

	for (char **zone = invocation->operands; *zone; zone++)
		json_append_string(json_ensure_array(invocation->params, "zones"), *zone);
	if (client_call(&sample, "stats", invocation->params, error) ||
	    resample(&sample, invocation->params, FIRST_INTERVAL_MS, error))
		return -1;
	while (is_live) {
		if (output_write(STREAM_STDOUT, CLEAR_SCREEN, strlen(CLEAR_SCREEN), error))
			return -1;
		print_usage(json_first(sample.result, "zones"));
		if (resample(&sample, invocation->params, LIVE_INTERVAL_MS, error))
			return -1;
	}
	if (is_json)
		verb_print_json(json_get(sample.result, "zones"));
	else
		print_usage(json_first(sample.result, "zones"));
	return 0;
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
	putchar('\n');
}

static int events(struct invocation *invocation, struct error *error)
{
	scoped_call struct call call = {0};

	if (client_call(&call, "events", NULL, error))
		return -1;
	while (!fflush(stdout)) {
		scoped_json cJSON *event = api_read(&call.reader, SIZE_MAX, -1, error);

		if (!event)
			return error_set(
				error, EPIPE,
				"the events have ended: the agent stopped, or this reader fell too far behind");
		print_event(event, json_is_true(invocation->local, "json"));
	}
	return error_from_errno(error, "cannot write the events");
}

static const struct cli_option stats_options[] = {
	{"no-stream", 0, NULL, "no_stream", NULL, "Print one table, even on a terminal", true},
	JSON_OPTION,
	{0},
};

static const struct cli_option events_options[] = {JSON_OPTION, {0}};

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
