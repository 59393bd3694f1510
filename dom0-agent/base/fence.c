#include "base/fence.h"

#include <linux/landlock.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/scope.h"

/* The first that can allow hard links between folders. */
#define LANDLOCK_ABI_WITH_REFER 2

#define WRITING                                                                                    \
	(LANDLOCK_ACCESS_FS_WRITE_FILE | LANDLOCK_ACCESS_FS_REMOVE_DIR |                           \
	 LANDLOCK_ACCESS_FS_REMOVE_FILE | LANDLOCK_ACCESS_FS_MAKE_DIR |                            \
	 LANDLOCK_ACCESS_FS_MAKE_REG | LANDLOCK_ACCESS_FS_MAKE_FIFO |                              \
	 LANDLOCK_ACCESS_FS_MAKE_SYM | LANDLOCK_ACCESS_FS_REFER)
#define NEVER                                                                                      \
	(LANDLOCK_ACCESS_FS_MAKE_CHAR | LANDLOCK_ACCESS_FS_MAKE_BLOCK |                            \
	 LANDLOCK_ACCESS_FS_MAKE_SOCK)

int fence_raise(const int *folders, size_t count, bool may_run_programs)
{
	struct landlock_ruleset_attr rules = {
		.handled_access_fs =
			WRITING | NEVER | (may_run_programs ? 0 : LANDLOCK_ACCESS_FS_EXECUTE)};

	if (syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION) <
	    LANDLOCK_ABI_WITH_REFER)
		return 0;

	scoped_fd int ruleset = (int)syscall(SYS_landlock_create_ruleset, &rules, sizeof(rules), 0);

	for (size_t i = 0; ruleset >= 0 && i < count; i++) {
		struct landlock_path_beneath_attr beneath = {WRITING, folders[i]};

		if (syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &beneath,
			    0))
			return -1;
	}
	return -(ruleset < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
		 syscall(SYS_landlock_restrict_self, ruleset, 0));
}
