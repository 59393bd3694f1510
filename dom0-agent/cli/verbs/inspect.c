/* The verbs that describe single zones, images and volumes. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/scope.h"
#include "cli/client.h"
#include "cli/values.h"
#include "cli/verb.h"
#include "cli/views/images.h"
#include "cli/views/volumes.h"
#include "cli/views/zone_document.h"
#include "cli/views/zones.h"

/* Each gives Docker's fields, but for a zone that is wanted without its details. */
typedef cJSON *fetcher(cJSON *params, const char *name, struct error *error);

static cJSON *fetch_zone(cJSON *params, const char *name, struct error *error)
{
	scoped_call struct call call = {0};

	json_set_string(params, "zone", name);
	if (client_call(&call, "inspect", params, error))
		return NULL;
	return json_is_true(params, "details") ? zone_document(call.result)
					       : cJSON_Duplicate(call.result, true);
}

static cJSON *fetch_image(cJSON *params, const char *name, struct error *error)
{
	scoped_json cJSON *image = image_fetch(name, error);

	(void)params;
	return image ? image_document(image) : NULL;
}

static cJSON *fetch_volume(cJSON *params, const char *name, struct error *error)
{
	(void)params;
	return volume_fetch_document(name, error);
}

/* Most often a zone was meant, so the error is that one's. */
static cJSON *fetch_any(cJSON *params, const char *name, struct error *error)
{
	cJSON *found = fetch_zone(params, name, error);
	struct error ignored;

	if (found || error->code != ESRCH)
		return found;
	return fetch_image(params, name, &ignored) ?: fetch_volume(params, name, &ignored);
}

/* Goes on after a failure. Without a template, is_one_array is Docker's way and not the zones'. */
static int describe_each(struct invocation *invocation, fetcher *fetch, bool is_one_array,
			 struct error *error)
{
	bool is_compact = !strcmp(json_string(invocation->local, "format", ""), "json");
	scoped_json cJSON *all = cJSON_CreateArray();
	scoped_layout struct layout layout = {0};
	int code = EXIT_SUCCESS;

	if (layout_open(&layout, invocation->local, NULL, error))
		return -1;
	if (layout.template)
		json_set_bool(invocation->params, "details", true);
	for (char **name = invocation->operands; *name; name++) {
		scoped_json cJSON *fields = fetch(invocation->params, *name, error);

		if (!fields || (layout.template && !is_compact &&
				layout_print(&layout, fields, stdout, error))) {
			verb_complain(error);
			code = EXIT_FAILURE;
			continue;
		}
		cJSON_AddItemToArray(all, value_strip(fields));
	}
	if (is_compact)
		return layout_print(&layout, all, stdout, error) ?: code;
	if (!layout.template && is_one_array)
		verb_print_json(all);
	for (const cJSON *each = all->child; each && !layout.template && !is_one_array;
	     each = each->next)
		verb_print_json(each);
	return code;
}

static int inspect_zones(struct invocation *invocation, struct error *error)
{
	return describe_each(invocation, fetch_zone, false, error);
}

static int inspect_images(struct invocation *invocation, struct error *error)
{
	return describe_each(invocation, fetch_image, true, error);
}

static int inspect_volumes(struct invocation *invocation, struct error *error)
{
	return describe_each(invocation, fetch_volume, true, error);
}

static int inspect(struct invocation *invocation, struct error *error)
{
	const char *type = json_string(invocation->local, "type", "");

	if (!*type)
		return describe_each(invocation, fetch_any, false, error);
	if (!strcmp(type, "container") || !strcmp(type, "zone"))
		return inspect_zones(invocation, error);
	if (!strcmp(type, "image"))
		return inspect_images(invocation, error);
	if (!strcmp(type, "volume"))
		return inspect_volumes(invocation, error);
	return error_set(error, EINVAL,
			 "the type '%.40s' is not one of container, image and volume", type);
}

static int show_ports(struct invocation *invocation, struct error *error)
{
	const char *name = invocation->operands[0], *text = invocation->operands[1];
	struct port_range wanted = {0};

	if (text && port_range_parse(text, &wanted, error))
		return -1;

	scoped_json cJSON *zone = fetch_zone(invocation->params, name, error);
	bool has_any = false;

	if (!zone)
		return -1;
	for (const cJSON *port = json_first(zone, "ports"); port && zone_has_workload(zone);
	     port = port->next) {
		scoped_memory char *inside = zone_port_inside(port),
				   *outside = zone_port_outside(port);
		struct port_range own;

		if (text &&
		    (port_range_parse(inside, &own, error) || !port_range_overlaps(&own, &wanted)))
			continue;
		printf("%s%s%s\n", text ? "" : inside, text ? "" : " -> ", outside);
		has_any = true;
	}
	return text && !has_any
		       ? error_set(error, ENOENT, "zone %s publishes no port %s now", name, text)
		       : 0;
}

static int show_history(struct invocation *invocation, struct error *error)
{
	cJSON *options = invocation->local;
	scoped_layout struct layout layout = {0};

	if (!*json_string(options, "format", "") && !json_is_true(options, "json"))
		json_set_string(options, "format",
				json_is_true(options, "quiet") ? "{{.ID}}" : "table");
	if (!json_is_true(options, "human") && json_get(options, "human"))
		return error_set(error, ENOTSUP,
				 "--human=false is not supported; --json has the exact figures");
	if (layout_open(&layout, options, &history_listing, error))
		return -1;

	scoped_json cJSON *image = image_fetch(invocation->operands[0], error);
	scoped_json cJSON *steps = image_history(image);

	if (!image)
		return -1;
	if (layout.template)
		return layout_print_all(&layout, steps->child, stdout, error);
	verb_print_json(steps);
	return 0;
}

/* clang-format off */
#define SIZE_OPTION {"size", 's', NULL, "size", NULL, "Add what a zone takes of dom0's disk", false}
/* clang-format on */

static const struct cli_option any_options[] = {
	FORMAT_OPTION('f'),
	SIZE_OPTION,
	{"type", 0, "TYPE", "type", value_string, "container, image or volume", true},
	{0},
};

static const struct cli_option zone_options[] = {FORMAT_OPTION('f'), SIZE_OPTION, {0}};
static const struct cli_option image_options[] = {FORMAT_OPTION('f'), PLATFORM_OPTION, {0}};
static const struct cli_option volume_options[] = {FORMAT_OPTION('f'), {0}};

static const struct cli_option history_options[] = {
	{"quiet", 'q', NULL, "quiet", NULL, "Print only ids", true},
	{"no-trunc", 0, NULL, "no_trunc", NULL, "Print whole ids and commands", true},
	{"human", 'H', NULL, "human", NULL, NULL, true},
	FORMAT_OPTION(0),
	JSON_OPTION,
	PLATFORM_OPTION,
	{0},
};

const struct verb inspect_verbs[] = {
	{
		.name = "inspect",
		.operands = "ZONE...",
		.summary = "Print all that is known of zones, one JSON object each",
		.examples = "alcove inspect job | jq '.state, .exit_code, .reason'\n"
			    "alcove inspect -f '{{.State.Health.Status}}' web\n",
		.options = any_options,
		.min_operands = 1,
		.max_operands = ANY_NUMBER,
		.run = inspect,
	},
	{
		.name = "container inspect",
		.operands = "ZONE...",
		.summary = "The same, and never of an image or a volume",
		.examples = "alcove container inspect -f '{{.State.Running}}' web\n",
		.options = zone_options,
		.min_operands = 1,
		.max_operands = ANY_NUMBER,
		.run = inspect_zones,
	},
	{
		.name = "port",
		.operands = "ZONE [PORT[/udp]]",
		.summary = "Show where a zone's ports are published",
		.examples = "alcove run -d --name web -p 80 nginx && alcove port web 80\n",
		.min_operands = 1,
		.max_operands = 2,
		.run = show_ports,
	},
	{
		.name = "image inspect",
		.operands = "NAME...",
		.summary = "Print images' settings, as a JSON array",
		.examples = "alcove image inspect -f '{{json .Config.Cmd}}' app\n",
		.options = image_options,
		.min_operands = 1,
		.max_operands = ANY_NUMBER,
		.run = inspect_images,
	},
	{
		.name = "image history",
		.operands = "NAME",
		.summary = "List the steps that made an image",
		.examples = "alcove image history --no-trunc app\n",
		.options = history_options,
		.min_operands = 1,
		.max_operands = 1,
		.run = show_history,
	},
	{
		.name = "volume inspect",
		.operands = "NAME...",
		.summary = "Describe volumes, as a JSON array",
		.examples = "alcove volume inspect -f '{{.Labels}}' db\n",
		.options = volume_options,
		.min_operands = 1,
		.max_operands = ANY_NUMBER,
		.run = inspect_volumes,
	},
	{0},
};
