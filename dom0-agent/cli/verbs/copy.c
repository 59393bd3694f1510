/* alcove cp. What a zone sends is unpacked under confinement, as a second line of defence. */
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/fence.h"
#include "base/memory.h"
#include "base/scope.h"
#include "cli/client.h"
#include "cli/verb.h"
#include "protocol/tree/format.h"
#include "protocol/tree/tree.h"

static int open_enclosing_folder(const char *destination, struct error *error)
{
	scoped_memory char *resolved = realpath(destination, NULL);
	scoped_memory char *path = memory_printf("%s", resolved ? resolved : destination);
	int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0)
		fd = open(dirname(path), O_PATH | O_DIRECTORY | O_CLOEXEC);
	return fd < 0 ? error_from_errno(error, "cannot write to %s", destination) : fd;
}

/* Beside the destination, if it is no folder. */
static int confine_to_destination(const char *destination, struct error *error)
{
	scoped_fd int folder = open_enclosing_folder(destination, error);

	if (folder >= 0 && fence_raise(&folder, 1, false))
		return error_from_errno(error, "cannot confine the copy to %s", destination);
	return folder < 0 ? -1 : 0;
}

/* Returns the path in "ZONE:PATH", or NULL for a local path, which may be written "./a:b". */
static const char *path_in_zone(const char *operand)
{
	size_t length = strcspn(operand, ":/");

	return length && operand[length] == ':' && *operand != '.' ? operand + length + 1 : NULL;
}

static int request_copy(struct call *call, const char *operand, bool is_inward, struct error *error)
{
	const char *path = path_in_zone(operand);
	scoped_memory char *zone = memory_printf("%.*s", (int)(path - 1 - operand), operand);
	scoped_json cJSON *params = cJSON_CreateObject();

	if (!*path)
		return error_set(error, EINVAL, "'%s' needs a path after the colon", operand);
	json_set_string(params, "zone", zone);
	json_set_string(params, "path", path);
	json_set_bool(params, "into_zone", is_inward);
	json_set_integer(params, "tree_version", TREE_VERSION);
	return client_open_stream(call, "copy", params, error);
}

static int check_ends(const char *source, const char *destination, struct error *error)
{
	struct stat file;

	if (!strcmp(source, "-") || !strcmp(destination, "-"))
		return error_set(
			error, ENOTSUP,
			"'-' is not supported; pipe an archive through 'alcove exec -i ZONE tar'");
	if (!path_in_zone(source) == !path_in_zone(destination))
		return error_set(
			error, EINVAL,
			"exactly one of the two must be ZONE:PATH; write a local a:b as ./a:b");
	if (!path_in_zone(source) && lstat(source, &file))
		return error_from_errno(error, "cannot copy %s", source);
	return 0;
}

static int transfer(const char *source, const char *destination, struct tree_notes *notes,
		    struct error *error)
{
	bool is_inward = path_in_zone(destination);
	scoped_call struct call call = {0};
	struct error ignored;

	if (request_copy(&call, is_inward ? destination : source, is_inward, error))
		return -1;

	int stream_fd = client_stream(&call);
	int result = is_inward ? tree_copy_in(stream_fd, source, notes, error)
			       : tree_copy_out(stream_fd, path_in_zone(source), destination, notes,
					       error);

	return client_finish_copy(&call, result ? &ignored : error) ? -1 : result;
}

static int copy(struct invocation *invocation, struct error *error)
{
	const char *source = invocation->operands[0], *destination = invocation->operands[1];
	struct tree_notes notes = {0};

	if (check_ends(source, destination, error) || client_connect_ahead(error) ||
	    (path_in_zone(source) && confine_to_destination(destination, error)) ||
	    transfer(source, destination, &notes, error))
		return -1;
	tree_notes_print(&notes, "alcove: ", stderr);
	return 0;
}

static const struct cli_option copy_options[] = {
	{"quiet", 'q', NULL, "quiet", NULL, "Show no progress, which it never does", true},
	REFUSED_OPTION(
		"archive", 'a',
		"a copy belongs to whoever receives it; to keep owners, pipe an archive through 'alcove exec -i ZONE tar'"),
	REFUSED_OPTION("follow-link", 'L', "a link is copied as a link; name what it points to"),
	{0},
};

const struct verb copy_verbs[] = {
	{
		.name = "cp",
		.operands = "ZONE:PATH DEST | SOURCE ZONE:PATH",
		.summary = "Copy files out of a zone or into it, running or not",
		.examples = "alcove cp job:/out/report.txt .\n"
			    "alcove cp ./site/. web:/var/www\n",
		.options = copy_options,
		.min_operands = 2,
		.max_operands = 2,
		.run = copy,
	},
	{0},
};
