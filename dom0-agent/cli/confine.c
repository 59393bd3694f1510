#include "cli/confine.h"

#include <fcntl.h>
#include <libgen.h>
#include <linux/landlock.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/memory.h"
#include "base/scope.h"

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

int confine_to_destination(const char *destination, struct error *error)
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
