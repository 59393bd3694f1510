#include "share/export.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sched.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/scope.h"
#include "protocol/share.h"
#include "share/fs/covers.h"
#include "share/fs/hiding.h"
#include "share/id_map.h"

/* A zone may have written to any of these paths, so a link in one is not followed. */
static int open_without_links(int folder, const char *path, struct error *error)
{
	struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS};
	int fd = (int)syscall(SYS_openat2, folder, path, &how, sizeof(how));

	if (fd < 0 && errno == ELOOP)
		return error_set(error, ELOOP, "part of %s has become a link", path);
	return fd < 0 ? error_from_errno(error, "cannot open %s", path) : fd;
}

static int set_attributes(int tree, const struct mount_attr *attributes)
{
	struct mount_attr copy = *attributes;

	return mount_setattr(tree, "", AT_EMPTY_PATH | AT_RECURSIVE, &copy, sizeof(copy));
}

static int map_owner(int tree, const struct stat *source, const struct alcove_owner *workload,
		     struct error *error)
{
	scoped_fd int map = id_map_open((struct id_swap){source->st_uid, workload->uid},
					(struct id_swap){source->st_gid, workload->gid}, error);
	struct mount_attr attributes = {.attr_set = MOUNT_ATTR_IDMAP, .userns_fd = (uint64_t)map};

	if (map >= 0 && set_attributes(tree, &attributes))
		return error_from_errno(error, "its file system cannot map ids; drop :idmap");
	return map < 0 ? -1 : 0;
}

/* Private, or what the host mounts beneath the source later would arrive writable. */
int export_clone(const char *path, unsigned long mode, const struct alcove_owner *workload,
		 struct stat *source, struct error *error)
{
	struct mount_attr attributes = {
		.attr_set = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC |
			    (mode & SHARE_READ_ONLY ? MOUNT_ATTR_RDONLY : 0),
		.propagation = MS_PRIVATE,
	};
	scoped_fd int fd = open_without_links(AT_FDCWD, path, error);

	if (fd < 0)
		return -1;

	scoped_fd int tree = open_tree(fd, "",
				       OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH |
					       (mode & SHARE_SINGLE ? 0 : AT_RECURSIVE));

	if (tree < 0 || fstat(fd, source) || set_attributes(tree, &attributes))
		return error_from_errno(error, "cannot bind %s", path);
	if ((mode & SHARE_IDMAP) && map_owner(tree, source, workload, error))
		return error_wrap(error, "%s", path);
	return take_fd(&tree);
}

int export_attach(int tree, const struct stat *source, int root, const char *place,
		  struct error *error)
{
	if (!strchr(place, '/') && (S_ISDIR(source->st_mode) ? mkdirat(root, place, 0755)
							     : mknodat(root, place, S_IFREG, 0)))
		return error_from_errno(error, "cannot make a place for it");

	scoped_fd int target = open_without_links(root, place, error);

	if (target >= 0 &&
	    move_mount(tree, "", target, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH))
		return error_from_errno(error, "cannot mount it");
	return target < 0 ? -1 : 0;
}

static int add_source(int root, char **words, const struct alcove_owner *workload,
		      struct error *error)
{
	const char *path = words[1];
	unsigned long mode = strtoul(words[0], NULL, 10);
	struct stat source = {0};

	if (mode & SHARE_PATTERN)
		return hide_add(&hiding_rules, path, error);
	if (strchr(words[2], '/'))
		covers_add(words[2], mode & SHARE_COVERED);
	if (mode & SHARE_COVERED)
		return 0;

	scoped_fd int tree = export_clone(path, mode, workload, &source, error);

	if (tree < 0)
		return -1;
	return export_attach(tree, &source, root, words[2], error) ? error_wrap(error, "%s", path)
								   : 0;
}

/* A slave, so that this namespace keeps no file system busy that the host unmounts. */
int export_make_root(struct error *error)
{
	if (unshare(CLONE_NEWNS) || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) ||
	    mount("tmpfs", EXPORT_ROOT, "tmpfs", MS_NOSUID | MS_NODEV, "mode=755,size=4k"))
		return error_from_errno(error, "cannot make the shared tree");
	return open_without_links(AT_FDCWD, EXPORT_ROOT, error);
}

bool export_has_mode(char **words, unsigned long flag)
{
	for (; words[0] && words[1] && words[2]; words += 3)
		if (strtoul(words[0], NULL, 10) & flag)
			return true;
	return false;
}

int export_build(char **words, const struct alcove_owner *workload, struct error *error)
{
	scoped_fd int root = export_make_root(error);

	if (root < 0)
		return -1;
	for (; words[0] && words[1] && words[2]; words += 3)
		if (add_source(root, words, workload, error))
			return -1;
	if (mount(NULL, EXPORT_ROOT, NULL, MS_REMOUNT | MS_RDONLY | MS_NOSUID | MS_NODEV, NULL))
		return error_from_errno(error, "cannot seal the shared tree");
	return 0;
}
