/* The verbs for volumes. */
#include <errno.h>
#include <string.h>

#include "base/units.h"
#include "cli/client.h"
#include "cli/operands.h"
#include "cli/table.h"
#include "cli/values.h"
#include "cli/verb.h"
#include "cli/views/volumes.h"

static int create(struct invocation *invocation, struct error *error)
{
	scoped_call struct call call = {0};

	if (invocation->operand_count && json_get(invocation->params, "name"))
		return error_set(error, EINVAL, "give either --name or a name");
	if (invocation->operand_count)
		return named_call("volume.create", invocation->params, invocation->operands[0],
				  error);
	if (client_call(&call, "volume.create", invocation->params, error))
		return -1;
	puts(json_string(call.result, "name", ""));
	return 0;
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
	cJSON *options = invocation->local;
	scoped_layout struct layout layout = {0};
	scoped_filter struct filter filter = {0};

	if (json_is_true(options, "quiet") && !json_is_true(options, "json"))
		json_set_string(options, "format", "{{.Name}}");
	if (layout_open(&layout, options, &volume_listing, error) ||
	    filter_open(&filter, volume_filter_keys, options, error))
		return -1;

	scoped_json cJSON *volumes = volumes_select(&filter, error);

	if (!volumes)
		return -1;
	if (layout.template)
		return layout_print_all(&layout, volumes->child, stdout, error);
	if (json_is_true(options, "json"))
		verb_print_json(volumes);
	else
		print_table(volumes->child);
	return 0;
}

static int value_driver(cJSON *object, const char *key, const char *value, struct error *error)
{
	if (strcmp(value, "local") != 0)
		return error_set(
			error, ENOTSUP,
			"volumes are local disks; mount other storage in dom0, and use -v with its path");
	return value_string(object, key, value, error);
}

static const struct cli_option list_options[] = {
	{"quiet", 'q', NULL, "quiet", NULL, "Print only names", true},
	FILTER_OPTION('f', "Only those with this name or label, or dangling"),
	FORMAT_OPTION(0),
	JSON_OPTION,
	REFUSED_OPTION("cluster", 0, "all volumes are local; leave it out"),
	{0},
};

static const struct cli_option create_options[] = {
	{"size", 0, "SIZE", "size_bytes", value_size, "The most that it holds (default 10g)",
	 false},
	{"label", 0, "KEY[=VALUE]", "labels", value_pair, "Label the volume", false},
	{"name", 0, "NAME", "name", value_string, NULL, false},
	{"driver", 'd', "NAME", "driver", value_driver, NULL, true},
	REFUSED_OPTION("opt", 'o',
		       "a volume is an ext4 disk; use --size, or --tmpfs or -v with a host path"),
	{0},
};

const struct verb volume_verbs[] = {
	{
		.name = "volume create",
		.operands = "[NAME]",
		.summary = "Make a disk that outlives the zones that use it",
		.examples = "alcove volume create --size 50g db\n"
			    "alcove run -d -v db:/var/lib/postgresql postgres\n",
		.options = create_options,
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
		.summary = "Remove volumes that no zone or snapshot uses, with their data",
		.examples = "alcove volume rm db\n",
		.options = named_remove_options,
		.min_operands = 1,
		.max_operands = ANY_NUMBER,
		.run = remove_volumes,
	},
	{0},
};
