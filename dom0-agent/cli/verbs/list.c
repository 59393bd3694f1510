/* The verbs that describe zones. */
#include <inttypes.h>
#include <string.h>

#include "base/memory.h"
#include "base/scope.h"
#include "base/timestamp.h"
#include "base/units.h"
#include "cli/client.h"
#include "cli/operands.h"
#include "cli/table.h"
#include "cli/verb.h"

#define SHORT_ID_LENGTH 12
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

static void print_table(const cJSON *zone, int id_length)
{
	struct table table = table_with_headings(
		(const char *[]){"ID", "NAME", "IMAGE", "COMMAND", "STATE", "MEMORY", NULL});

	for (; zone; zone = zone->next) {
		table_add(&table, "%.*s", id_length, json_string(zone, "id", ""));
		table_add(&table, "%s", json_string(zone, "name", ""));
		table_add(&table, "%s", json_string(zone, "image", ""));
		add_command(&table, zone, id_length > SHORT_ID_LENGTH);
		add_status(&table, zone);
		table_add(&table, "%s / %s",
			  units_format_size((uint64_t)json_integer(zone, "resident_bytes", 0)).text,
			  units_format_size((uint64_t)json_integer(zone, "memory_bytes", 0)).text);
	}
	table_finish(&table, stdout);
}

static int list(struct invocation *invocation, struct error *error)
{
	int id_length = json_is_true(invocation->local, "no_trunc") ? INT_MAX : SHORT_ID_LENGTH;
	scoped_call struct call call = {0};

	if (client_call(&call, "list", invocation->params, error))
		return -1;
	if (json_is_true(invocation->local, "json"))
		verb_print_json(json_get(call.result, "zones"));
	else if (!json_is_true(invocation->local, "quiet"))
		print_table(json_first(call.result, "zones"), id_length);
	else
		for (const cJSON *zone = json_first(call.result, "zones"); zone; zone = zone->next)
			printf("%.*s\n", id_length, json_string(zone, "id", ""));
	return 0;
}

static void print_zone(const char *operand, const cJSON *result)
{
	(void)operand;
	verb_print_json(result);
}

static int inspect(struct invocation *invocation, struct error *error)
{
	(void)error;
	return each_zone_call(invocation, "inspect", print_zone);
}

static const struct cli_option list_options[] = {
	{"all", 'a', NULL, "all", NULL, "Include zones that are not running", false},
	{"quiet", 'q', NULL, "quiet", NULL, "Print only ids", true},
	{"no-trunc", 0, NULL, "no_trunc", NULL, "Print whole ids and longer commands", true},
	JSON_OPTION,
	{0},
};

const struct verb list_verbs[] = {
	{
		.name = "ps",
		.summary = "List zones",
		.examples = "alcove ps -a\n"
			    "alcove ps --json | jq -r '.[].name'\n",
		.options = list_options,
		.run = list,
	},
	{
		.name = "inspect",
		.operands = "ZONE...",
		.summary = "Print all that is known of zones, one JSON object each",
		.examples = "alcove inspect job | jq '.state, .exit_code, .reason'\n",
		.min_operands = 1,
		.max_operands = ANY_NUMBER,
		.run = inspect,
	},
	{0},
};
