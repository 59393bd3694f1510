/* The verbs that make an image, name one, or hand one over. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "cli/archive_output.h"
#include "cli/client.h"
#include "cli/values.h"
#include "cli/verb.h"
#include "cli/views/images.h"

static int commit(struct invocation *invocation, struct error *error)
{
	scoped_call struct call call = {0};

	json_set_string(invocation->params, "zone", invocation->operands[0]);
	if (invocation->operand_count > 1)
		json_set_string(invocation->params, "name", invocation->operands[1]);
	if (client_call(&call, "commit", invocation->params, error))
		return -1;
	puts(json_string(json_first(call.result, "images"), "digest", ""));
	return 0;
}

static int tag(struct invocation *invocation, struct error *error)
{
	scoped_call struct call call = {0};

	json_set_string(invocation->params, "source", invocation->operands[0]);
	json_set_string(invocation->params, "name", invocation->operands[1]);
	return client_call(&call, "image.tag", invocation->params, error);
}

static int save_to(int fd, const cJSON *params, struct error *error)
{
	scoped_call struct call call = {0};

	return client_send(&call, "image.save", params, fd, error) ?: client_receive(&call, error);
}

static int save(struct invocation *invocation, struct error *error)
{
	for (char **name = invocation->operands; *name; name++)
		json_append_string(json_ensure_array(invocation->params, "names"), *name);
	return archive_output(json_string(invocation->local, "output", "-"), save_to,
			      invocation->params, error);
}

static int push_one(const char *name, bool is_quiet, struct error *error)
{
	scoped_json cJSON *params = cJSON_CreateObject();
	scoped_call struct call call = {0};

	json_set_string(params, "name", name);
	if (client_call(&call, "image.push", params, error))
		return -1;

	const cJSON *image = json_first(call.result, "images");

	name = json_string(image, "name", ":");
	if (is_quiet)
		puts(name);
	else
		printf("%s: digest: %s size: %" PRId64 "\n", strrchr(name, ':') + 1,
		       json_string(image, "pushed_digest", ""),
		       json_integer(image, "manifest_bytes", 0));
	return 0;
}

static int push(struct invocation *invocation, struct error *error)
{
	const char *name = invocation->operands[0];
	bool is_quiet = json_is_true(invocation->local, "quiet");

	if (!json_is_true(invocation->local, "all_tags"))
		return push_one(name, is_quiet, error);
	if (strpbrk(basename(name), ":@"))
		return error_set(error, EINVAL, "with --all-tags, leave the tag out");

	scoped_filter struct filter filter = {0};
	scoped_json cJSON *images =
		images_add_name(&filter, name, error) ? NULL : images_select(&filter, error);

	if (!images)
		return -1;
	if (!images->child)
		return error_set(error, ESRCH, "no image is named '%s'; see 'alcove image ls'",
				 name);
	for (const cJSON *image = images->child; image; image = image->next)
		if (!strchr(json_string(image, "name", ""), '@') &&
		    push_one(json_string(image, "name", ""), is_quiet, error))
			return -1;
	return 0;
}

static const struct cli_option push_options[] = {
	{"all-tags", 'a', NULL, "all_tags", NULL, "Push every tag of that name", true},
	QUIET_OPTION,
	PLATFORM_OPTION,
	{0},
};

static const struct cli_option commit_options[] = {
	{"author", 'a', "TEXT", "author", value_string, "Who made the image", false},
	{"change", 'c', "LINE", "changes", value_list,
	 "Apply a Dockerfile instruction, such as ENV or CMD", false},
	{"message", 'm', "TEXT", "message", value_string, "A comment for its history", false},
	{"pause", 'p', NULL, "pause", NULL,
	 "Freeze the workload while its files are read (default true)", false},
	{"no-pause", 0, NULL, "pause", value_opposite, NULL, false},
	{0},
};

static const struct cli_option save_options[] = {
	{"output", 'o', "FILE", "output", value_string, "Write this, and not standard output",
	 true},
	PLATFORM_OPTION,
	{0},
};

const struct verb export_verbs[] = {
	{
		.name = "image save",
		.operands = "NAME...",
		.summary = "Write images to an archive that Docker and Podman load",
		.examples = "alcove image save -o app.tar app:1.2\n"
			    "alcove save app | podman load\n",
		.options = save_options,
		.min_operands = 1,
		.max_operands = ANY_NUMBER,
		.run = save,
	},
	{
		.name = "image push",
		.operands = "NAME",
		.summary = "Send an image to the registry that its name starts with",
		.examples = "alcove tag app registry.example.com/team/app:1.2\n"
			    "alcove image push registry.example.com/team/app:1.2\n",
		.options = push_options,
		.min_operands = 1,
		.max_operands = 1,
		.run = push,
	},
	{
		.name = "image tag",
		.operands = "SOURCE TARGET",
		.summary = "Give an image another name",
		.examples = "alcove image tag app app:1.2\n",
		.min_operands = 2,
		.max_operands = 2,
		.run = tag,
	},
	{
		.name = "commit",
		.operands = "ZONE [IMAGE]",
		.summary = "Make an image of a zone's files and settings, running or not",
		.examples =
			"alcove commit job app:built\n"
			"alcove commit -c 'CMD [\"make\", \"test\"]' -m 'With a compiler' job app\n",
		.options = commit_options,
		.min_operands = 1,
		.max_operands = 2,
		.run = commit,
	},
	{0},
};
