/* The verbs for volumes. */
#include <errno.h>
#include <stdlib.h>

#include "cli/client.h"
#include "cli/table.h"
#include "cli/values.h"
#include "cli/verb.h"
#include "lib/units.h"

static int call_for(const char *method, cJSON *params, const char *name, struct error *error)
{
	scoped_call struct call call = {0};

	json_set_string(params, "name", name);
	if (client_call(&call, method, params, error))
		return -1;
	puts(name);
	return 0;
}

static int create(struct invocation *invocation, struct error *error)
{
	return call_for("volume.create", invocation->params, invocation->operands[0], error);
}

static int remove_volumes(struct invocation *invocation, struct error *error)
{
	int code = EXIT_SUCCESS;

	for (char **name = invocation->operands; *name; name++) {
		if (!call_for("volume.remove", invocation->params, *name, error) ||
		    (error->code == ESRCH && json_is_true(invocation->local, "force")))
			continue;
		verb_complain(error);
		code = EXIT_FAILURE;
	}
	return code;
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
	scoped_call struct call call = {0};

	if (client_call(&call, "volume.list", NULL, error))
		return -1;

	const cJSON *volume = json_first(call.result, "volumes");

	if (json_is_true(invocation->local, "json"))
		verb_print_json(json_get(call.result, "volumes"));
	else if (!json_is_true(invocation->local, "quiet"))
		print_table(volume);
	else
		for (; volume; volume = volume->next)
			puts(json_string(volume, "name", ""));
	return 0;
}

static const struct cli_option create_options[] = {
	{"size", 0, "SIZE", "size_bytes", value_size, "The most that it holds (default 10g)",
	 false},
	{0},
};

static const struct cli_option list_options[] = {
	{"quiet", 'q', NULL, "quiet", NULL, "Print only names", true},
	JSON_OPTION,
	{0},
};

static const struct cli_option remove_options[] = {
	{"force", 'f', NULL, "force", NULL, "A volume that is not there is no error", true},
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
		.options = list_options,
		.run = list,
	},
	{
		.name = "volume rm",
		.operands = "NAME...",
		.summary = "Remove volumes that no zone uses, with their data",
		.examples = "alcove volume rm db\n",
		.options = remove_options,
		.min_operands = 1,
		.max_operands = ANY_NUMBER,
		.run = remove_volumes,
	},
	{0},
};
