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
	print_images("Pulled", json_first(call.result, "images"));
	return 0;
}

static void print_table(const cJSON *image)
{
	struct table table =
		table_with_headings((const char *[]){"NAME", "DIGEST", "CREATED", "SIZE", NULL});

	for (; image; image = image->next) {
		int64_t created_ms = timestamp_parse(json_string(image, "created", NULL));

		table_add(&table, "%s", json_string(image, "name", "<none>"));
		table_add(&table, "%.*s", (int)SHORT_DIGEST_LENGTH,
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

static int list(struct invocation *invocation, struct error *error)
{
	scoped_call struct call call = {0};

	if (client_call(&call, "image.list", NULL, error))
		return -1;
	if (json_is_true(invocation->local, "json"))
		verb_print_json(json_get(call.result, "images"));
	else
		print_table(json_first(call.result, "images"));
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
		if (call_and_print_removed("image.remove", invocation->params, error)) {
			verb_complain(error);
			code = EXIT_FAILURE;
		}
	}
	return code;
}

static int prune(struct invocation *invocation, struct error *error)
{
	return call_and_print_removed("image.prune", invocation->params, error);
}

static const struct cli_option load_options[] = {
	{"tag", 't', "NAME", "name", value_string, "Store it under this name", false},
	{"input", 'i', "PATH", "input", value_string, "The same as the operand", true},
	{0},
};

static const struct cli_option list_options[] = {JSON_OPTION, {0}};

static const struct cli_option prune_options[] = {
	{"force", 'f', NULL, "force", NULL, "Do not ask first, which it never does", true},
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
		.min_operands = 1,
		.max_operands = 1,
		.run = pull,
	},
	{
		.name = "image ls",
		.summary = "List images",
		.examples = "alcove image ls --json | jq -r '.[].name'\n",
		.options = list_options,
		.run = list,
	},
	{
		.name = "image rm",
		.operands = "NAME...",
		.summary = "Remove images that no zone uses",
		.examples = "alcove image rm app:1.2\n",
		.min_operands = 1,
		.max_operands = ANY_NUMBER,
		.run = remove_images,
	},
	{
		.name = "image prune",
		.summary = "Free the space of images that have no name and no zone",
		.examples = "alcove image prune\n",
		.options = prune_options,
		.run = prune,
	},
	{0},
};
