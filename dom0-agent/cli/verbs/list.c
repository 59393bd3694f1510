/* alcove ps. */
#include <inttypes.h>
#include <string.h>

#include "base/memory.h"
#include "base/scope.h"
#include "base/timestamp.h"
#include "base/units.h"
#include "cli/table.h"
#include "cli/values.h"
#include "cli/verb.h"
#include "cli/views/phrases.h"
#include "cli/views/zones.h"

#define SHORT_COMMAND_BYTES 24

static struct units_text age(const cJSON *zone, const char *key)
{
	return units_format_age((timestamp_now() - timestamp_parse(json_string(zone, key, NULL))) /
				1000);
}

static void add_command(struct table *table, const cJSON *zone, bool is_whole)
{
	char text[256] = "";
	int length = SHORT_COMMAND_BYTES - 3;

	for (const cJSON *word = json_first(zone, "command"); word; word = word->next) {
		size_t used = strlen(text);

		(void)snprintf(text + used, sizeof(text) - used, "%s%s", used ? " " : "",
			       word->valuestring);
	}
	if (is_whole || strlen(text) <= SHORT_COMMAND_BYTES) {
		table_add(table, "%s", text);
		return;
	}
	/* Not in the middle of a UTF-8 character. */
	while (length && (text[length] & 0xc0) == 0x80)
		length--;
	table_add(table, "%.*s...", length, text);
}

static char *describe_state(const cJSON *zone)
{
	const char *state = json_string(zone, "state", "");
	const char *reason = json_string(zone, "reason", NULL);

	if (reason)
		return memory_printf("%s (%s, %" PRId64 ") %s ago",
				     json_is_true(zone, "restarting") ? "restarting" : state,
				     reason, json_integer(zone, "exit_code", 0),
				     age(zone, "finished").text);
	if (!strcmp(state, "running") && json_string(zone, "health", NULL))
		return memory_printf("running for %s (%s)", age(zone, "started").text,
				     json_string(zone, "health", ""));
	if (!strcmp(state, "running"))
		return memory_printf("running for %s", age(zone, "started").text);
	return memory_printf("%s", state);
}

static void add_status(struct table *table, const cJSON *zone)
{
	scoped_memory char *state = describe_state(zone);
	const char *damage = json_string(zone, "damage", NULL);

	table_add(table, "%s%s%s", state, damage ? "; damaged: " : "", damage ?: "");
}

static void print_table(const cJSON *zone, int id_length, bool has_sizes)
{
	struct table table =
		table_with_headings((const char *[]){"ID", "NAME", "IMAGE", "COMMAND", "STATE",
						     "MEMORY", has_sizes ? "DISK" : NULL, NULL});

	for (; zone; zone = zone->next) {
		table_add(&table, "%.*s", id_length, json_string(zone, "id", ""));
		table_add(&table, "%s", json_string(zone, "name", ""));
		table_add(&table, "%s", json_string(zone, "image", ""));
		add_command(&table, zone, id_length > SHORT_ID_LENGTH);
		add_status(&table, zone);
		table_add(&table, "%s / %s",
			  units_format_size((uint64_t)json_integer(zone, "resident_bytes", 0)).text,
			  units_format_size((uint64_t)json_integer(zone, "memory_bytes", 0)).text);
		if (has_sizes)
			table_add(&table, "%s",
				  units_format_size(
					  (uint64_t)json_integer(zone, "disk_used_bytes", 0))
					  .text);
	}
	table_finish(&table, stdout);
}

static void ask_for_enough(const struct invocation *invocation, const struct filter *filter,
			   int64_t last)
{
	const char *format = json_string(invocation->local, "format", "");

	if (last > 0 || filter_has(filter, "status"))
		json_set_bool(invocation->params, "all", true);
	if (*format || filter->terms.count)
		json_set_bool(invocation->params, "details", true);
	if (strcasestr(format, "size") || strstr(format, "json"))
		json_set_bool(invocation->params, "size", true);
}

static int list(struct invocation *invocation, struct error *error)
{
	const cJSON *options = invocation->local;
	int id_length = json_is_true(options, "no_trunc") ? INT_MAX : SHORT_ID_LENGTH;
	int64_t last = json_integer(options, "last", json_is_true(options, "latest"));
	scoped_layout struct layout layout = {0};
	scoped_filter struct filter filter = {0};

	if (layout_open(&layout, options, &zone_listing, error) ||
	    filter_open(&filter, zone_filter_keys, options, error))
		return -1;
	ask_for_enough(invocation, &filter, last);

	scoped_json cJSON *zones = zones_select(invocation->params, &filter, error);

	if (!zones)
		return -1;
	while (last > 0 && last < INT_MAX && cJSON_GetArrayItem(zones, (int)last))
		cJSON_DeleteItemFromArray(zones, (int)last);
	if (json_is_true(options, "json"))
		verb_print_json(zones);
	else if (json_is_true(options, "quiet"))
		for (const cJSON *zone = zones->child; zone; zone = zone->next)
			printf("%.*s\n", id_length, json_string(zone, "id", ""));
	else if (layout.template)
		return layout_print_all(&layout, zones->child, stdout, error);
	else
		print_table(zones->child, id_length, json_is_true(invocation->params, "size"));
	return 0;
}

static const struct cli_option list_options[] = {
	{"all", 'a', NULL, "all", NULL, "Include zones that are not running", false},
	{"quiet", 'q', NULL, "quiet", NULL, "Print only ids", true},
	{"no-trunc", 0, NULL, "no_trunc", NULL, "Print whole ids and longer commands", true},
	{"last", 'n', "N", "last", value_integer, "Only the newest N, running or not", true},
	{"latest", 'l', NULL, "latest", NULL, "The same as -n 1", true},
	{"size", 's', NULL, "size", NULL, "Show what each takes of dom0's disk", false},
	FILTER_OPTION('f', "Only those with this name, label, status, health and so on"),
	FORMAT_OPTION(0),
	JSON_OPTION,
	{0},
};

const struct verb list_verbs[] = {
	{
		.name = "ps",
		.summary = "List zones",
		.examples = "alcove ps -a\n"
			    "alcove ps -f label=team=a --format '{{.Names}} {{.Ports}}'\n"
			    "alcove ps --json | jq -r '.[].name'\n",
		.options = list_options,
		.run = list,
	},
	{0},
};
