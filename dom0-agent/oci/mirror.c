#include "oci/mirror.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/memory.h"
#include "base/place.h"
#include "base/scope.h"
#include "protocol/oci_bundle.h"

#define INERT (MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC)

static bool is_covered(const struct mirror *mirror, const char *path)
{
	for (const cJSON *top = mirror->covered->child; top; top = top->next) {
		size_t length = strlen(top->string);

		if (!strncmp(path, top->string, length) && (path[length] == '/' || !path[length]))
			return true;
	}
	return false;
}

static int restrict_tree(int tree, uint64_t attributes)
{
	return mount_setattr(tree, "", AT_EMPTY_PATH | AT_RECURSIVE,
			     &(struct mount_attr){.attr_set = attributes},
			     sizeof(struct mount_attr));
}

static int clone_tree(const char *source, bool is_recursive, uint64_t attributes,
		      struct error *error)
{
	scoped_fd int tree =
		open_tree(AT_FDCWD, source,
			  OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | (is_recursive ? AT_RECURSIVE : 0));

	if (tree < 0 || restrict_tree(tree, attributes))
		return error_from_errno(error, "cannot bind %s", source);
	return take_fd(&tree);
}

/* Only makes the place: mirror_enter() mounts on it, and closes it. */
static int cover(const struct mirror *mirror, const char *path, struct error *error)
{
	if (is_covered(mirror, path))
		return 0;

	int place = place_open(mirror->root, path, true, error);

	json_set_integer(mirror->covered, path, place);
	return place < 0 ? -1 : 0;
}

/* A tmpfs takes the mode of the folder that it covers, and where there was none it is open to all.
 */
static int make_tmpfs_place(const struct mirror *mirror, const char *path, struct error *error)
{
	struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT};
	scoped_fd int found = (int)syscall(SYS_openat2, mirror->root, path, &how, sizeof(how));

	if (found >= 0 || errno != ENOENT)
		return 0;

	scoped_fd int place = place_open(mirror->root, path, true, error);
	scoped_memory char *made = memory_printf("/proc/self/fd/%d", place);

	if (place >= 0 && chmod(made, S_ISVTX | ACCESSPERMS))
		return error_from_errno(error, "cannot make %s", path);
	return place < 0 ? -1 : 0;
}

static int add_mount(const struct mirror *mirror, const cJSON *mount, struct error *error)
{
	const char *path = json_string(mount, "destination", "");
	struct stat source;

	/* The agent says what is wrong with one that has no path. */
	if (!*path || is_covered(mirror, path))
		return 0;
	if (!strcmp(json_string(mount, "type", ""), "tmpfs") && !oci_mount_is_bind(mount) &&
	    make_tmpfs_place(mirror, path, error))
		return -1;
	if (!oci_mount_is_bind(mount) || oci_mount_is_engine_shm(mount))
		return cover(mirror, path, error);

	scoped_fd int tree =
		clone_tree(json_string(mount, "source", ""), oci_mount_is_recursive(mount),
			   INERT | (oci_mount_is_read_only(mount) ? MOUNT_ATTR_RDONLY : 0), error);
	scoped_fd int place =
		tree < 0 || fstat(tree, &source)
			? -1
			: place_open(mirror->root, path, S_ISDIR(source.st_mode), error);

	if (place >= 0 &&
	    move_mount(tree, "", place, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH))
		return error_from_errno(error, "cannot mount on %s", path);
	return place < 0 ? -1 : 0;
}

static int furnish(const struct mirror *mirror, const cJSON *bundle, struct error *error)
{
	const char *folder = json_string(json_get(bundle, "process"), "cwd", "/");

	for (const cJSON *mount = json_first(bundle, "mounts"); mount; mount = mount->next)
		if (add_mount(mirror, mount, error))
			return error_wrap(error, "mounts");
	if (cover(mirror, "/dev", error) || cover(mirror, "/run/alcove", error))
		return -1;
	if (*folder != '/' || is_covered(mirror, folder))
		return 0;

	scoped_fd int place = place_open(mirror->root, folder, true, error);

	return place < 0 ? -1 : 0;
}

int mirror_prepare(struct mirror *mirror, const cJSON *bundle, struct error *error)
{
	const char *path = json_string(json_get(bundle, "root"), "path", "");

	if (mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL))
		return error_from_errno(error, "cannot part from the host's mounts");
	*mirror = (struct mirror){clone_tree(path, true, INERT, error), cJSON_CreateObject()};
	if (mirror->root < 0)
		return -1;
	if (move_mount(mirror->root, "", AT_FDCWD, path, MOVE_MOUNT_F_EMPTY_PATH))
		return error_from_errno(error, "cannot bind %s", path);
	return furnish(mirror, bundle, error);
}

int mirror_enter(struct mirror *mirror, const cJSON *bundle, struct error *error)
{
	bool is_read_only = json_is_true(json_get(bundle, "root"), "readonly");
	struct mount_attr last = {.attr_set = is_read_only ? MOUNT_ATTR_RDONLY : 0};
	scoped_json cJSON *covered = mirror->covered;
	scoped_fd int tree = mirror->root;

	for (const cJSON *each = covered->child; each; each = each->next) {
		scoped_fd int place = each->valueint;
		scoped_memory char *target = memory_printf("/proc/self/fd/%d", place);

		/* Read-only, so that a copy into it fails and is not lost. */
		if (mount("tmpfs", target, "tmpfs", MS_RDONLY, NULL))
			return error_from_errno(error, "cannot mount on %s", each->string);
	}
	if (mount_setattr(tree, "", AT_EMPTY_PATH, &last, sizeof(last)) || fchdir(tree) ||
	    syscall(SYS_pivot_root, ".", ".") || umount2(".", MNT_DETACH))
		return error_from_errno(error, "cannot enter the container's root");
	return 0;
}
