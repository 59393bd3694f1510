#include "init/storage/run_folder.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "init/storage/mounting.h"

static int folder = -1;
static int read_only_mount = -1;

int run_folder_prepare(struct error *error)
{
	if (mounting_add("tmpfs", RUN_FOLDER_IN_INIT, MS_NOSUID | MS_NODEV | MS_NOEXEC, "mode=755",
			 error) < 0)
		return -1;
	folder = open(RUN_FOLDER_IN_INIT, O_PATH | O_CLOEXEC);
	if (folder < 0)
		return error_from_errno(error, "cannot prepare " RUN_FOLDER_IN_CONTAINER);
	return run_folder_renew_mount(error);
}

int run_folder_renew_mount(struct error *error)
{
	struct mount_attr read_only = {.attr_set = MOUNT_ATTR_RDONLY};

	scope_close(&read_only_mount);
	read_only_mount =
		open_tree(AT_FDCWD, RUN_FOLDER_IN_INIT, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
	if (read_only_mount < 0 ||
	    mount_setattr(read_only_mount, "", AT_EMPTY_PATH, &read_only, sizeof(read_only)) < 0)
		return error_from_errno(error, "cannot prepare " RUN_FOLDER_IN_CONTAINER);
	return 0;
}

int run_folder_attach(struct error *error)
{
	/* A zone that has filled its disk must still start, so that it can be cleaned up. */
	if (mounting_make_place(RUN_FOLDER_IN_CONTAINER, true, error) < 0)
		return error->code == ENOSPC || error->code == EROFS ? 0 : -1;
	if (move_mount(read_only_mount, "", AT_FDCWD, RUN_FOLDER_IN_CONTAINER,
		       MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_SYMLINKS) < 0)
		return error_from_errno(error, "cannot mount " RUN_FOLDER_IN_CONTAINER);
	return 0;
}

int run_folder_fd(void)
{
	return folder;
}

int run_folder_write(const char *path, const char *text, size_t length, mode_t mode,
		     struct error *error)
{
	/* Several execs may post at once. */
	scoped_memory char *draft = memory_printf(".draft-%d", getpid());
	scoped_fd int fd = openat(folder, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
	struct stat old;

	if (fd >= 0 && file_write_fd(fd, text, length) == 0 &&
	    (fstatat(folder, path, &old, 0) < 0 ||
	     (fchown(fd, old.st_uid, old.st_gid) == 0 && fchmod(fd, old.st_mode) == 0)) &&
	    renameat(folder, draft, folder, path) == 0)
		return 0;
	error_from_errno(error, "cannot write " RUN_FOLDER_IN_CONTAINER "/%s", path);
	unlinkat(folder, draft, 0);
	return -1;
}
