#include "init/storage/mounting.h"

#include <fcntl.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/array.h"
#include "base/memory.h"
#include "base/place.h"
#include "base/scope.h"

static const struct {
	const char *sets;
	const char *clears;
	unsigned long flag;
} flag_options[] = {
	{"ro", "rw", MS_RDONLY},
	{"noexec", "exec", MS_NOEXEC},
	{"nosuid", "suid", MS_NOSUID},
	{"nodev", "dev", MS_NODEV},
	{"noatime", "atime", MS_NOATIME},
	{"nodiratime", "diratime", MS_NODIRATIME},
	{"relatime", "norelatime", MS_RELATIME},
	{"strictatime", "nostrictatime", MS_STRICTATIME},
	{"sync", "async", MS_SYNCHRONOUS},
	{"lazytime", "nolazytime", MS_LAZYTIME},
	{"nosymfollow", "symfollow", MS_NOSYMFOLLOW},
};

static bool is_made(const char *path)
{
	return mkdir(path, 0755) == 0 || errno == EEXIST;
}

int mounting_make_folder(const char *path, struct error *error)
{
	if (is_made(path))
		return 0;
	scoped_memory char *parent = memory_printf("%s", path);

	for (char *slash = parent; *slash && (slash = strchr(slash + 1, '/'));) {
		*slash = '\0';
		(void)is_made(parent);
		*slash = '/';
	}
	return is_made(path) ? 0 : error_from_errno(error, "cannot make the directory %s", path);
}

int mounting_add_from(const char *source, const char *type, const char *target, unsigned long flags,
		      const char *options, struct error *error)
{
	if (mounting_make_folder(target, error) < 0)
		return -1;
	if (mount(source, target, type, flags, options) < 0)
		return error_from_errno(error, "cannot mount %s on %s", source, target);
	return 0;
}

int mounting_add(const char *type, const char *target, unsigned long flags, const char *options,
		 struct error *error)
{
	return mounting_add_from(type, type, target, flags, options, error);
}

static bool apply_flag_option(const char *option, unsigned long *flags)
{
	for (size_t i = 0; i < ARRAY_LENGTH(flag_options); i++) {
		if (!strcmp(option, flag_options[i].sets))
			*flags |= flag_options[i].flag;
		else if (!strcmp(option, flag_options[i].clears))
			*flags &= ~flag_options[i].flag;
		else
			continue;
		return true;
	}
	return false;
}

char *mounting_parse_options(const char *options, unsigned long *flags)
{
	scoped_memory char *copy = memory_printf("%s", options);
	char *data = memory_zeroed(strlen(options) + 2), *end = data, *rest = copy;

	for (const char *option; (option = strsep(&rest, ","));)
		if (*option && !apply_flag_option(option, flags))
			end = stpcpy(stpcpy(end, option), ",");
	return data;
}

int mounting_make_place(const char *path, bool is_folder, struct error *error)
{
	/* Every start has several, and few involve a link or a missing parent. */
	if (access(path, F_OK) == 0 || (is_folder && mkdir(path, 0755) == 0))
		return 0;

	scoped_fd int root = open("/", O_PATH | O_CLOEXEC);
	scoped_fd int place = place_open(root, path, is_folder, error);

	return place < 0 ? -1 : 0;
}

int mounting_bind(int folder, const char *source, const char *target, uint64_t attributes,
		  struct error *error)
{
	struct mount_attr settings = {.attr_set = attributes};
	scoped_fd int tree = open_tree(folder, source, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
	struct stat file;

	if (tree < 0 || fstat(tree, &file) < 0 ||
	    mount_setattr(tree, "", AT_EMPTY_PATH, &settings, sizeof(settings)) < 0)
		return error_from_errno(error, "cannot reach the source of %s", target);
	if (mounting_make_place(target, S_ISDIR(file.st_mode), error) < 0)
		return -1;
	if (move_mount(tree, "", AT_FDCWD, target,
		       MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_SYMLINKS | MOVE_MOUNT_T_AUTOMOUNTS) <
	    0)
		return error_from_errno(error, "cannot mount a %s on %s",
					S_ISDIR(file.st_mode) ? "directory" : "file", target);
	return 0;
}

int mounting_make_read_only(const char *path, struct error *error)
{
	struct mount_attr read_only = {.attr_set = MOUNT_ATTR_RDONLY};

	if (mount_setattr(AT_FDCWD, path, 0, &read_only, sizeof(read_only)) < 0)
		return error_from_errno(error, "cannot make %s read-only", path);
	return 0;
}

/* The initramfs cannot be pivoted away. Once it is covered, not even a chroot leads back to it. */
int mounting_enter_root(const char *path, struct error *error)
{
	if (chdir(path) < 0 || mount(".", "/", NULL, MS_MOVE, NULL) < 0 || chroot(".") < 0)
		return error_from_errno(error, "cannot enter the container's root");
	return 0;
}
