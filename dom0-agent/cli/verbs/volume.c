/* The verbs for volumes. */
#include "base/units.h"
#include "cli/client.h"
#include "cli/operands.h"
#include "cli/table.h"
#include "cli/values.h"
#include "cli/verb.h"

static int create(struct invocation *invocation, struct error *error)
{
	return named_call("volume.create", invocation->params, invocation->operands[0], error);
}

static int remove_volumes(struct invocation *invocation, struct error *error)
{
	return named_remove(invocation, "volume.remove", error);
}

static void print_table(const cJSON *volume)
{
	struct table table =
		table_with_headings((const char *[]){"NAME", "SIZE", "ON DISK", "ZONES", NULL});

	for (; volume; volume = volume->next) {
		table_add(&table, "%s", json_string(volume, "name", ""));
		table_add(&table, "%s",
			  units_format_size((uint64_t)json_integer(volume, "size_bytes", 0)).text);
		table_add(&table, "%s",
			  units_format_size((uint64_t)json_integer(volume, "used_bytes", 0)).text);
		table_add(&table, "%d", cJSON_GetArraySize(json_get(volume, "zones")));
	}
	table_finish(&table, stdout);
}

static int list(struct invocation *invocation, struct error *error)
{
	return named_list(invocation, "volume.list", "volumes", print_table, error);
}

static int prune(struct invocation *invocation, struct error *error)
{
	scoped_call struct call call = {0};

	if (client_call(&call, "volume.prune", invocation->params, error))
		return -1;
	for (const cJSON *each = json_first(call.result, "volumes"); each; each = each->next)
		puts(json_string(each, "name", ""));
	return 0;
}

static const struct cli_option prune_options[] = {
	{"all", 'a', NULL, "all", NULL, "Remove named volumes too", false},
	{"force", 'f', NULL, "force", NULL, "Do not ask first, which it never does", true},
	{0},
};

static const struct cli_option create_options[] = {
	{"size", 0, "SIZE", "size_bytes", value_size, "The most that it holds (default 10g)",
	 false},
	{0},
};

const struct verb volume_verbs[] = {
	{
		.name = "volume create",
		.operands = "NAME",
		.summary = "Make a disk that outlives the zones that use it",
		.examples = "alcove volume create --size 50g db\n"
			    "alcove run -d -v db:/var/lib/postgresql postgres\n",
		.options = create_options,
		.min_operands = 1,
		.max_operands = 1,
		.run = create,
	},
	{
		.name = "volume ls",
		.summary = "List volumes",
		.examples = "alcove volume ls\n",
		.options = named_list_options,
		.run = list,
	},
	{
		.name = "volume rm",
		.operands = "NAME...",
		.summary = "Remove volumes that no zone uses, with their data",
		.examples = "alcove volume rm db\n",
		.options = named_remove_options,
		.min_operands = 1,
		.max_operands = ANY_NUMBER,
		.run = remove_volumes,
	},
	{
		.name = "volume prune",
		.summary = "Remove the anonymous volumes that no zone uses, with their data",
		.examples = "alcove volume prune\n",
		.options = prune_options,
		.run = prune,
	},
	{0},
};
