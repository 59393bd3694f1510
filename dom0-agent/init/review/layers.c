#include "init/review/layers.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/capability.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

#include "base/memory.h"
#include "base/scope.h"
#include "init/storage/mounting.h"
#include "init/storage/storage.h"

/* The number is the version of what lies within. */
#define HOMES STORAGE_DISK "/review-1"

struct all_layers all_layers;

static int open_resolving(int layer, const char *path, int flags, uint64_t resolve)
{
	struct open_how how = {.flags = (unsigned int)flags | O_NOFOLLOW | O_CLOEXEC,
			       .resolve = RESOLVE_NO_SYMLINKS | resolve};

	return (int)syscall(SYS_openat2, layer, path, &how, sizeof(how));
}

int layers_open(int layer, const char *path, int flags)
{
	return open_resolving(layer, path, flags, 0);
}

int layers_open_cached(int layer, const char *path)
{
	return open_resolving(layer, path, O_PATH, RESOLVE_CACHED);
}

int layers_stat(int layer, const char *path, struct stat *status)
{
	scoped_fd int fd = layers_open(layer, path, O_PATH);

	if (fd >= 0 && !fstat(fd, status))
		return 0;
	*status = (struct stat){0};
	return errno == ENOENT || errno == ENOTDIR || errno == ELOOP ? 0 : -1;
}

bool layers_is_opaque(int upper_folder)
{
	return fgetxattr(upper_folder, LAYERS_OPAQUE, NULL, 0) > 0 ||
	       fgetxattr(upper_folder, LAYERS_REDIRECT, NULL, 0) > 0;
}

int layers_lock_view(const struct layers *layers)
{
	int fd = layers_open(layers->upper, ".", O_DIRECTORY);

	flock(fd, LOCK_EX);
	return fd;
}

bool layers_is_beneath(const char *folder, const char *path)
{
	size_t length = strlen(folder);

	return !strncmp(path, folder, length) && path[length] == '/';
}

char *layers_join(const char *folder, const char *name)
{
	return strcmp(folder, ".") ? memory_printf("%s/%s", folder, name)
				   : memory_printf("%s", name);
}

/* Linux drops a file system's unused entries whenever it is configured, even with no change. */
void layers_forget(const struct layers *layers)
{
	scoped_fd int context = fspick(layers->view, "", FSPICK_EMPTY_PATH | FSPICK_CLOEXEC);

	fsconfig(context, FSCONFIG_CMD_RECONFIGURE, NULL, NULL, 0);
}

void layers_close_others(void)
{
	for (int from = STDERR_FILENO + 1, next; from < INT_MAX; from = next + (next < INT_MAX)) {
		next = INT_MAX;
		for_each(layers, all_layers) {
			const int own[] = {layers->home, layers->upper, layers->lower,
					   layers->view};

			for (size_t i = 0; i < ARRAY_LENGTH(own); i++)
				next = own[i] >= from && own[i] < next ? own[i] : next;
		}
		close_range(from, next - 1, 0);
	}
}

static void allow_file_handles(bool is_allowed)
{
	struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};

	syscall(SYS_capget, &header, sets);
	sets->effective = sets->permitted & ~((uint32_t)!is_allowed << CAP_DAC_READ_SEARCH);
	syscall(SYS_capset, &header, sets);
}

/* With handles, it would tie each copy to a node of the file server's, which lasts for one run. */
static int mount_view(const char *home, const char *lower, const char *view, struct error *error)
{
	scoped_memory char *options = memory_printf(
		"lowerdir=%s,upperdir=%s/upper,workdir=%s/work,redirect_dir=on", lower, home, home);

	allow_file_handles(false);

	int result = mounting_add("overlay", view, MS_NOSUID | MS_NODEV, options, error);

	allow_file_handles(true);
	return result;
}

int layers_add(size_t number, const char *path, struct error *error)
{
	scoped_memory char *home = memory_printf(HOMES "/%zu", number);
	scoped_memory char *lower =
		memory_printf(MOUNTING_STAGE "/" ALCOVE_ROOTS_TAG "/%zu", number);
	scoped_memory char *view =
		memory_printf(MOUNTING_STAGE "/" LAYERS_VIEW_PREFIX "%zu", number);
	struct layers *layers = &all_layers.each[number];
	struct stat top;

	if ((layers->lower = open(lower, O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0 ||
	    fstat(layers->lower, &top))
		return error_from_errno(error, "cannot review %s", path);
	if (mounting_make_folder(home, error))
		return -1;
	layers->home = open(home, O_PATH | O_CLOEXEC);
	(void)mkdirat(layers->home, "upper", 0);
	(void)mkdirat(layers->home, "work", 0);
	/* The top of an overlay shows the upper folder's owner and mode. */
	if ((layers->upper = layers_open(layers->home, "upper", O_DIRECTORY)) < 0 ||
	    fchown(layers->upper, top.st_uid, top.st_gid) ||
	    fchmod(layers->upper, top.st_mode & ALLPERMS))
		return error_from_errno(error, "cannot prepare the zone's disk for %s", path);
	if (mount_view(home, lower, view, error))
		return -1;
	layers->view = open(view, O_PATH | O_CLOEXEC);
	layers->target = memory_printf("%s", path);
	all_layers.count++;
	return 0;
}
