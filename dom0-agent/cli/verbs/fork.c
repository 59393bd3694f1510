/* The verbs for forks, snapshots and suspension. */
#include "base/units.h"
#include "cli/client.h"
#include "cli/operands.h"
#include "cli/table.h"
#include "cli/values.h"
#include "cli/verb.h"

static int start_copies(struct invocation *invocation, const char *method, const char *key,
			struct error *error)
{
	scoped_call struct call call = {0};

	json_set_string(invocation->params, key, invocation->operands[0]);
	if (client_call(&call, method, invocation->params, error))
		return -1;
	for (const cJSON *id = json_first(call.result, "ids"); id; id = id->next)
		puts(id->valuestring);
	return 0;
}

static int fork_zone(struct invocation *invocation, struct error *error)
{
	return start_copies(invocation, "fork", "zone", error);
}

static int restore(struct invocation *invocation, struct error *error)
{
	return start_copies(invocation, "snapshot.restore", "snapshot", error);
}

static int suspend(struct invocation *invocation, struct error *error)
{
	(void)error;
	return each_zone_call(invocation, "suspend", each_zone_print_name);
}

static int resume(struct invocation *invocation, struct error *error)
{
	(void)error;
	return each_zone_call(invocation, "resume", each_zone_print_name);
}

static int create(struct invocation *invocation, struct error *error)
{
	json_set_string(invocation->params, "zone", invocation->operands[0]);
	return named_call("snapshot.create", invocation->params, invocation->operands[1], error);
}

static int remove_snapshots(struct invocation *invocation, struct error *error)
{
	return named_remove(invocation, "snapshot.remove", error);
}

static void print_table(const cJSON *snapshot)
{
	struct table table = table_with_headings(
		(const char *[]){"NAME", "ZONE", "IMAGE", "MEMORY", "CREATED", NULL});

	for (; snapshot; snapshot = snapshot->next) {
		uint64_t bytes = (uint64_t)json_integer(snapshot, "state_bytes", 0);

		table_add(&table, "%s", json_string(snapshot, "name", ""));
		table_add(&table, "%s", json_string(snapshot, "zone_name", "-"));
		table_add(&table, "%s", json_string(snapshot, "image", "-"));
		table_add(&table, "%s", units_format_size(bytes).text);
		table_add(&table, "%s",
			  json_string(snapshot, "created", json_string(snapshot, "error", "")));
	}
	table_finish(&table, stdout);
}

static int list(struct invocation *invocation, struct error *error)
{
	return named_list(invocation, "snapshot.list", "snapshots", print_table, error);
}

static const struct cli_option copy_options[] = {
	{"count", 'n', "COUNT", "count", value_integer, "How many (default 1)", false},
	{"name", 0, "NAME", "name", value_string, "Name it; several get NAME-1, NAME-2 and so on",
	 false},
	{"publish", 'p', "[IP:]PORT:PORT", "publish", value_list,
	 "Publish a port; those of the original are not", false},
	{0},
};

const struct verb fork_verbs[] = {
	{
		.name = "fork",
		.operands = "ZONE",
		.summary = "Start copies of a running zone, as it is now",
		.examples = "alcove fork -n 4 --name try coder\n",
		.options = copy_options,
		.min_operands = 1,
		.max_operands = 1,
		.run = fork_zone,
	},
	{
		.name = "suspend",
		.operands = "ZONE...",
		.summary = "Write running zones to disk, and free their memory",
		.examples = "alcove suspend coder\n",
		.min_operands = 1,
		.max_operands = ANY_NUMBER,
		.run = suspend,
	},
	{
		.name = "resume",
		.operands = "ZONE...",
		.summary = "Let suspended zones go on",
		.examples = "alcove resume coder\n",
		.min_operands = 1,
		.max_operands = ANY_NUMBER,
		.run = resume,
	},
	{
		.name = "snapshot create",
		.operands = "ZONE NAME",
		.summary = "Keep a running zone's memory and disk under a name",
		.examples = "alcove snapshot create coder installed\n",
		.min_operands = 2,
		.max_operands = 2,
		.run = create,
	},
	{
		.name = "snapshot restore",
		.operands = "SNAPSHOT",
		.summary = "Start a new zone from a snapshot",
		.examples = "alcove snapshot restore --name again installed\n",
		.options = copy_options,
		.min_operands = 1,
		.max_operands = 1,
		.run = restore,
	},
	{
		.name = "snapshot ls",
		.operands = "",
		.summary = "List snapshots",
		.examples = "alcove snapshot ls --json\n",
		.options = named_list_options,
		.run = list,
	},
	{
		.name = "snapshot rm",
		.operands = "NAME...",
		.summary = "Remove snapshots; zones that came from them run on",
		.examples = "alcove snapshot rm installed\n",
		.options = named_remove_options,
		.min_operands = 1,
		.max_operands = ANY_NUMBER,
		.run = remove_snapshots,
	},
	{0},
};
