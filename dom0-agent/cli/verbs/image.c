/* The verbs for images. */
#include <fcntl.h>
#include <string.h>

#include "base/scope.h"
#include "base/timestamp.h"
#include "base/units.h"
#include "cli/client.h"
#include "cli/table.h"
#include "cli/values.h"
#include "cli/verb.h"
#include "cli/views/images.h"
#include "cli/views/phrases.h"

#define SHORT_DIGEST_LENGTH (sizeof("sha256:") - 1 + 12)

static void print_images(const char *deed, const cJSON *image)
{
	for (; image; image = image->next)
		printf("%s %s (%.*s)\n", deed, json_string(image, "name", "an unnamed image"),
		       (int)SHORT_DIGEST_LENGTH, json_string(image, "digest", ""));
}

/* The CLI opens it, so that nobody can have the agent read what they themselves may not. */
static int open_source(const char *path, struct error *error)
{
	bool is_stdin = !path || !strcmp(path, "-");

	if (is_stdin && isatty(STDIN_FILENO))
		return error_set(error, EINVAL,
				 "name an archive or a layout folder, or pipe one in");

	int fd = is_stdin ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);

	return fd < 0 ? error_from_errno(error, "cannot open %s", is_stdin ? "stdin" : path) : fd;
}

static int load(struct invocation *invocation, struct error *error)
{
	const char *input = json_string(invocation->local, "input", NULL);
	scoped_call struct call call = {0};

	if (input && invocation->operand_count)
		return error_set(error, EINVAL, "give either --input or a path");

	scoped_fd int fd = open_source(input ? input : invocation->operands[0], error);

	if (fd < 0 || client_send(&call, "image.load", invocation->params, fd, error) ||
	    client_receive(&call, error))
		return -1;
	print_images("Loaded", json_first(call.result, "images"));
	return 0;
}

static int pull(struct invocation *invocation, struct error *error)
{
	scoped_call struct call call = {0};

	json_set_string(invocation->params, "name", invocation->operands[0]);
	if (client_call(&call, "image.pull", invocation->params, error))
		return -1;
	if (json_is_true(invocation->local, "quiet"))
		puts(json_string(json_first(call.result, "images"), "name", ""));
	else
		print_images("Pulled", json_first(call.result, "images"));
	return 0;
}

static void print_table(const cJSON *image, bool is_whole)
{
	struct table table =
		table_with_headings((const char *[]){"NAME", "DIGEST", "CREATED", "SIZE", NULL});

	for (; image; image = image->next) {
		int64_t created_ms = timestamp_parse(json_string(image, "created", NULL));

		table_add(&table, "%s", json_string(image, "name", "<none>"));
		table_add(&table, "%.*s", is_whole ? INT_MAX : (int)SHORT_DIGEST_LENGTH,
			  json_string(image, "digest", ""));
		if (created_ms > 0)
			table_add(&table, "%s ago",
				  units_format_age((timestamp_now() - created_ms) / 1000).text);
		else
			table_add(&table, "-");
		table_add(&table, "%s",
			  units_format_size((uint64_t)json_integer(image, "size_bytes", 0)).text);
	}
	table_finish(&table, stdout);
}

/* Docker's order. Those of one age stay as they are. */
static void sort_newest_first(cJSON *images)
{
	scoped_json cJSON *unsorted = cJSON_CreateArray();

	while (images->child)
		cJSON_AddItemToArray(unsorted, cJSON_DetachItemViaPointer(images, images->child));
	while (unsorted->child) {
		cJSON *image = cJSON_DetachItemViaPointer(unsorted, unsorted->child);
		int64_t created_ms = phrase_time_ms(image, "created");
		int place = 0;

		for (const cJSON *other = images->child;
		     other && phrase_time_ms(other, "created") >= created_ms; other = other->next)
			place++;
		cJSON_InsertItemInArray(images, place, image);
	}
}

static int list(struct invocation *invocation, struct error *error)
{
	cJSON *options = invocation->local;
	scoped_layout struct layout layout = {0};
	scoped_filter struct filter filter = {0};

	if (json_is_true(options, "quiet") && !json_is_true(options, "json"))
		json_set_string(options, "format", "{{.ID}}");
	if (layout_open(&layout, options, &image_listing, error) ||
	    filter_open(&filter, image_filter_keys, options, error) ||
	    (invocation->operand_count && images_add_name(&filter, invocation->operands[0], error)))
		return -1;

	scoped_json cJSON *images = images_select(&filter, error);

	if (!images)
		return -1;
	if (layout.template) {
		sort_newest_first(images);
		return layout_print_all(&layout, images->child, stdout, error);
	}
	if (json_is_true(options, "json"))
		verb_print_json(images);
	else
		print_table(images->child, layout.is_whole || json_is_true(options, "digests"));
	return 0;
}

static int call_and_print_removed(const char *method, const cJSON *params, struct error *error)
{
	scoped_call struct call call = {0};

	if (client_call(&call, method, params, error))
		return -1;
	print_images("Removed", json_first(call.result, "images"));
	return 0;
}

static int remove_images(struct invocation *invocation, struct error *error)
{
	int code = EXIT_SUCCESS;

	for (char **name = invocation->operands; *name; name++) {
		json_set_string(invocation->params, "name", *name);
		if (call_and_print_removed("image.remove", invocation->params, error) &&
		    !(error->code == ESRCH && json_is_true(invocation->params, "force"))) {
			verb_complain(error);
			code = EXIT_FAILURE;
		}
	}
	return code;
}

static const struct cli_option load_options[] = {
	{"tag", 't', "NAME", "name", value_string, "Store it under this name", false},
	{"input", 'i', "PATH", "input", value_string, "The same as the operand", true},
	PLATFORM_OPTION,
	NEEDLESS_FLAG("quiet", 'q'),
	{0},
};

static const struct cli_option pull_options[] = {
	QUIET_OPTION,
	PLATFORM_OPTION,
	REFUSED_OPTION("all-tags", 'a', "each tag takes a whole disk; pull those that you need"),
	{0},
};

static const struct cli_option list_options[] = {
	{"quiet", 'q', NULL, "quiet", NULL, "Print only ids", true},
	{"no-trunc", 0, NULL, "no_trunc", NULL, "Print whole digests", true},
	{"digests", 0, NULL, "digests", NULL, NULL, true},
	FILTER_OPTION('f', "Only those with this label or reference, dangling, and so on"),
	FORMAT_OPTION(0),
	JSON_OPTION,
	NEEDLESS_FLAG("all", 'a'),
	REFUSED_OPTION("tree", 0, "only linux/amd64 is kept of each image; leave it out"),
	{0},
};

static const struct cli_option remove_options[] = {
	{"force", 'f', NULL, "force", NULL,
	 "Take the name off one that is in use; one that is not there is no error", false},
	NEEDLESS_FLAG("no-prune", 0),
	PLATFORM_OPTION,
	{0},
};

const struct verb image_verbs[] = {
	{
		.name = "image load",
		.operands = "[PATH]",
		.summary = "Add the images in an archive or an OCI layout folder",
		.examples = "alcove image load -t app app.tar\n"
			    "docker save debian:12 | alcove image load\n",
		.options = load_options,
		.max_operands = 1,
		.run = load,
	},
	{
		.name = "image pull",
		.operands = "REFERENCE",
		.summary = "Fetch an image from a registry",
		.examples = "alcove image pull registry.example.com/team/app:1.2\n",
		.options = pull_options,
		.min_operands = 1,
		.max_operands = 1,
		.run = pull,
	},
	{
		.name = "image ls",
		.operands = "[NAME]",
		.summary = "List images",
		.examples = "alcove image ls --json | jq -r '.[].name'\n",
		.options = list_options,
		.max_operands = 1,
		.run = list,
	},
	{
		.name = "image rm",
		.operands = "NAME...",
		.summary = "Remove images that no zone uses",
		.examples = "alcove image rm app:1.2\n",
		.options = remove_options,
		.min_operands = 1,
		.max_operands = ANY_NUMBER,
		.run = remove_images,
	},
	{0},
};
