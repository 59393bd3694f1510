/* alcove cp. What a zone sends is unpacked under confinement, as a second line of defence. */
#include <fcntl.h>
#include <libgen.h>
#include <linux/landlock.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/scope.h"
#include "cli/client.h"
#include "cli/verb.h"
#include "protocol/tree/format.h"
#include "protocol/tree/tree.h"

/* The first that can allow hard links between folders. */
#define LANDLOCK_ABI_WITH_REFER 2

#define UNPACKING                                                                                  \
	(LANDLOCK_ACCESS_FS_WRITE_FILE | LANDLOCK_ACCESS_FS_REMOVE_DIR |                           \
	 LANDLOCK_ACCESS_FS_REMOVE_FILE | LANDLOCK_ACCESS_FS_MAKE_DIR |                            \
	 LANDLOCK_ACCESS_FS_MAKE_REG | LANDLOCK_ACCESS_FS_MAKE_FIFO |                              \
	 LANDLOCK_ACCESS_FS_MAKE_SYM | LANDLOCK_ACCESS_FS_REFER)
#define NEVER                                                                                      \
	(LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_MAKE_CHAR |                               \
	 LANDLOCK_ACCESS_FS_MAKE_BLOCK | LANDLOCK_ACCESS_FS_MAKE_SOCK)

static int open_enclosing_folder(const char *destination, struct error *error)
{
	scoped_memory char *resolved = realpath(destination, NULL);
	scoped_memory char *path = memory_printf("%s", resolved ? resolved : destination);
	int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0)
		fd = open(dirname(path), O_PATH | O_DIRECTORY | O_CLOEXEC);
	return fd < 0 ? error_from_errno(error, "cannot write to %s", destination) : fd;
}

/*
 * For good, lets this process write only beneath the destination, or beside it if it is no folder,
 * and run no program. Does nothing on a kernel without Landlock.
 */
static int confine_to_destination(const char *destination, struct error *error)
{
	struct landlock_ruleset_attr rules = {.handled_access_fs = UNPACKING | NEVER};

	if (syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION) <
	    LANDLOCK_ABI_WITH_REFER)
		return 0;

	scoped_fd int folder = open_enclosing_folder(destination, error);
	scoped_fd int ruleset = (int)syscall(SYS_landlock_create_ruleset, &rules, sizeof(rules), 0);
	struct landlock_path_beneath_attr beneath = {.allowed_access = UNPACKING,
						     .parent_fd = folder};

	if (folder < 0)
		return -1;
	if (ruleset < 0 ||
	    syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &beneath, 0) ||
	    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    syscall(SYS_landlock_restrict_self, ruleset, 0))
		return error_from_errno(error, "cannot confine the copy to %s", destination);
	return 0;
}

/* Returns the path in "ZONE:PATH", or NULL for a local path, which may be written "./a:b". */
static const char *path_in_zone(const char *operand)
{
	size_t length = strcspn(operand, ":/");

	return length && operand[length] == ':' && *operand != '.' ? operand + length + 1 : NULL;
}

static int request_copy(struct call *call, const char *operand, bool is_inward, uint32_t version,
			struct error *error)
{
	const char *path = path_in_zone(operand);
	scoped_memory char *zone = memory_printf("%.*s", (int)(path - 1 - operand), operand);
	scoped_json cJSON *params = cJSON_CreateObject();

	if (!*path)
		return error_set(error, EINVAL, "'%s' needs a path after the colon", operand);
	json_set_string(params, "zone", zone);
	json_set_string(params, "path", path);
	json_set_bool(params, "into_zone", is_inward);
	if (version > TREE_OLDEST_VERSION)
		json_set_integer(params, "tree_version", version);
	if (!client_call(call, "copy", params, error))
		return 0;
	/* An older agent knows no such key. */
	if (strstr(error->message, "'tree_version'"))
		error->code = EPROTONOSUPPORT;
	return -1;
}

/* A stopped zone was booted for the copy, and its disk is safe only once it is down again. */
static int finish_copy(struct call *call, struct error *error)
{
	close(take_fd(&call->reader.fds[0]));
	if (!json_is_true(call->result, "pending"))
		return 0;
	shutdown(call->reader.socket, SHUT_WR);
	return client_receive(call, error);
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

static int copy_in_version(const char *source, const char *destination, uint32_t version,
			   struct tree_notes *notes, struct error *error)
{
	bool is_inward = path_in_zone(destination);
	scoped_call struct call call = {0};
	struct error ignored;

	if (request_copy(&call, is_inward ? destination : source, is_inward, version, error))
		return -1;

	int stream_fd = call.reader.fds[0];
	int result = is_inward ? tree_copy_in(stream_fd, source, version, notes, error)
			       : tree_copy_out(stream_fd, path_in_zone(source), destination, notes,
					       error);

	return finish_copy(&call, result ? &ignored : error) ? -1 : result;
}

static int copy(struct invocation *invocation, struct error *error)
{
	const char *source = invocation->operands[0], *destination = invocation->operands[1];
	struct tree_notes notes = {0};

	if (check_ends(source, destination, error) ||
	    (path_in_zone(source) && confine_to_destination(destination, error)))
		return -1;

	int result = copy_in_version(source, destination, TREE_VERSION, &notes, error);

	if (result && error->code == EPROTONOSUPPORT) {
		notes.count = 0;
		/* Going in, this side sees what is lost, and names it. */
		if (path_in_zone(source))
			tree_note(&notes,
				  "an older Alcove runs this zone: until it is restarted, hard "
				  "links and extended attributes are not kept");
		result = copy_in_version(source, destination, TREE_OLDEST_VERSION, &notes, error);
	}
	if (!result)
		tree_notes_print(&notes, "alcove: ", stderr);
	return result;
}

const struct verb copy_verbs[] = {
	{
		.name = "cp",
		.operands = "ZONE:PATH DEST | SOURCE ZONE:PATH",
		.summary = "Copy files out of a zone or into it, running or not",
		.examples = "alcove cp job:/out/report.txt .\n"
			    "alcove cp ./site/. web:/var/www\n",
		.min_operands = 2,
		.max_operands = 2,
		.run = copy,
	},
	{0},
};
