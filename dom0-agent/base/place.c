#include "base/place.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/memory.h"
#include "base/scope.h"

#define MAX_LINKS 40

static int open_in_root(int root, const char *path)
{
	struct open_how how = {.flags = O_PATH | O_CLOEXEC,
			       .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
	int fd;

	/* EAGAIN is a rename or a mount anywhere on the machine, at the wrong moment. */
	while ((fd = (int)syscall(SYS_openat2, root, path, &how, sizeof(how))) < 0 &&
	       errno == EAGAIN)
		continue;
	return fd;
}

/* NOLINTBEGIN(misc-no-recursion): each step shortens the path, or uses up a link. */
static int open_or_make(int root, const char *path, bool is_folder, int links_left)
{
	int fd = open_in_root(root, path);

	if (fd >= 0 || errno != ENOENT)
		return fd;

	scoped_memory char *for_parent = memory_printf("%s", path);
	scoped_memory char *for_name = memory_printf("%s", path);
	const char *parent_path = dirname(for_parent), *name = basename(for_name);
	scoped_fd int parent = open_or_make(root, parent_path, true, links_left);
	scoped_memory char *target = memory_zeroed(PATH_MAX);

	if (parent < 0)
		return -1;
	if (readlinkat(parent, name, target, PATH_MAX - 1) > 0) {
		scoped_memory char *next =
			memory_printf("%s/%s", *target == '/' ? "" : parent_path, target);

		errno = ELOOP;
		return links_left ? open_or_make(root, next, is_folder, links_left - 1) : -1;
	}
	if ((is_folder ? mkdirat(parent, name, 0755) : mknodat(parent, name, S_IFREG | 0644, 0)) &&
	    errno != EEXIST)
		return -1;
	return open_in_root(root, path);
}
/* NOLINTEND(misc-no-recursion) */

int place_open(int root, const char *path, bool is_folder, struct error *error)
{
	int fd = open_or_make(root, path, is_folder, MAX_LINKS);

	return fd < 0 ? error_from_errno(error, "cannot make the mount point %s", path) : fd;
}
