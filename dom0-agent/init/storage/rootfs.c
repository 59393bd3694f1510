#include "init/storage/rootfs.h"

#include <fcntl.h>
#include <libgen.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include "base/array.h"
#include "base/memory.h"
#include "base/scope.h"
#include "init/identity/identity.h"
#include "init/storage/mounting.h"
#include "init/storage/run_folder.h"
#include "init/storage/seed.h"
#include "init/storage/stage.h"
#include "init/storage/storage.h"
#include "init/system.h"
#include "init/trust/trust.h"

static const struct {
	const char *path;
	unsigned int major;
	unsigned int minor;
} devices[] = {
	{"/dev/null", 1, 3},   {"/dev/zero", 1, 5},    {"/dev/full", 1, 7},
	{"/dev/random", 1, 8}, {"/dev/urandom", 1, 9}, {"/dev/tty", 5, 0},
};

static const struct {
	const char *path;
	const char *target;
} device_links[] = {
	{"/dev/fd", "/proc/self/fd"},	    {"/dev/stdin", "/proc/self/fd/0"},
	{"/dev/stdout", "/proc/self/fd/1"}, {"/dev/stderr", "/proc/self/fd/2"},
	{"/dev/ptmx", "pts/ptmx"},
};

/*
 * Only a /dev in memory gets nodes, never a volume or a host directory. A privileged container has
 * the kernel's own, in which they exist already.
 */
static int populate_dev(struct error *error)
{
	struct statfs dev;

	if (statfs("/dev", &dev) < 0 || dev.f_type != TMPFS_MAGIC)
		return 0;
	for (size_t i = 0; i < ARRAY_LENGTH(devices); i++)
		if (mknod(devices[i].path, S_IFCHR | DEFFILEMODE,
			  makedev(devices[i].major, devices[i].minor)) < 0 &&
		    errno != EEXIST)
			return error_from_errno(error, "cannot make %s", devices[i].path);
	for (size_t i = 0; i < ARRAY_LENGTH(device_links); i++)
		if (symlink(device_links[i].target, device_links[i].path) < 0 && errno != EEXIST)
			return error_from_errno(error, "cannot make %s", device_links[i].path);
	return 0;
}

static uint64_t bind_attributes(unsigned long flags)
{
	return (flags & MS_RDONLY ? MOUNT_ATTR_RDONLY : 0) |
	       (flags & MS_NOSUID ? MOUNT_ATTR_NOSUID : 0) |
	       (flags & MS_NODEV ? MOUNT_ATTR_NODEV : 0) |
	       (flags & MS_NOEXEC ? MOUNT_ATTR_NOEXEC : 0) |
	       (flags & MS_NOSYMFOLLOW ? MOUNT_ATTR_NOSYMFOLLOW : 0);
}

static bool is_in_memory(const struct stage_mount *wanted)
{
	return stage_is_type(wanted, "tmpfs") || stage_is_type(wanted, "copy");
}

/* It stays writable until all that lies within it is there. */
static int mount_memory(const struct stage_mount *wanted, struct error *error)
{
	bool is_copy = stage_is_type(wanted, "copy");
	struct stat folder = {.st_mode = S_ISVTX | ACCESSPERMS};
	bool covers = stat(wanted->path, &folder) == 0;
	scoped_fd int covered = is_copy ? open(wanted->path, O_DIRECTORY | O_CLOEXEC) : -1;
	scoped_memory char *options =
		memory_printf("mode=%o,%s", folder.st_mode & ALLPERMS, wanted->data);

	if (!covers && mounting_make_place(wanted->path, true, error) < 0)
		return -1;
	if (mount(wanted->source, wanted->path, "tmpfs", wanted->flags & ~MS_RDONLY, options) < 0)
		return error_from_errno(error, "cannot mount tmpfs on %s with the options %s",
					wanted->path, wanted->data);
	if (covered < 0)
		return 0;

	scoped_fd int fresh = open(wanted->path, O_DIRECTORY | O_CLOEXEC);

	if (seed_copy(covered, fresh) < 0)
		return error_from_errno(error, "cannot fill the tmpfs on %s", wanted->path);
	return 0;
}

static int add_mount(const struct stage_mount *wanted, void *stage, struct error *error)
{
	if (wanted->staged)
		return mounting_bind(*(int *)stage, wanted->staged, wanted->path,
				     bind_attributes(wanted->flags), error);
	if (is_in_memory(wanted))
		return mount_memory(wanted, error);
	if (mounting_make_place(wanted->path, true, error) < 0)
		return -1;
	if (mount(wanted->source, wanted->path, wanted->type, wanted->flags, wanted->data) < 0)
		return error_from_errno(error, "cannot mount %s on %s", wanted->type, wanted->path);
	return 0;
}

static int finish_mount(const struct stage_mount *wanted, void *unused, struct error *error)
{
	(void)unused;
	if (is_in_memory(wanted) && (wanted->flags & MS_RDONLY))
		return mounting_make_read_only(wanted->path, error);
	return 0;
}

static int add_device(const char *field, struct error *error)
{
	unsigned int numbers[5];
	char *rest = (char *)field;

	for (size_t i = 0; i < ARRAY_LENGTH(numbers); i++)
		numbers[i] = (unsigned int)strtoul(rest, &rest, 10);

	const char *path = rest + 1;

	if (mounting_make_place(path, false, error) < 0)
		return -1;
	if (unlink(path) < 0 ||
	    mknod(path, S_IFCHR | numbers[2], makedev(numbers[0], numbers[1])) < 0 ||
	    chown(path, numbers[3], numbers[4]) < 0)
		return error_from_errno(error, "cannot make %s", path);
	return 0;
}

/* Here and below, a path that is not there needs no protection. */
static int protect(const char *path, struct error *error)
{
	if (mount(path, path, NULL, MS_BIND | MS_REC, NULL) == 0)
		return mounting_make_read_only(path, error);
	return errno == ENOENT ? 0 : error_from_errno(error, "cannot make %s read-only", path);
}

static int mask(const char *path, struct error *error)
{
	if (mount("/dev/null", path, NULL, MS_BIND, NULL) == 0 || errno == ENOENT ||
	    (errno == ENOTDIR && mount("tmpfs", path, "tmpfs", MS_RDONLY, NULL) == 0))
		return 0;
	return error_from_errno(error, "cannot mask %s", path);
}

static int set_names(const struct spec *spec, struct error *error)
{
	const char *host = spec_find(spec, ALCOVE_SPEC_HOSTNAME);
	const char *domain = spec_find(spec, ALCOVE_SPEC_DOMAINNAME);

	if ((host && sethostname(host, strlen(host)) < 0) ||
	    (domain && setdomainname(domain, strlen(domain)) < 0))
		return error_from_errno(error, "cannot set the container's host or domain name");
	return 0;
}

/*
 * Replaces the file, since the image's may be a link to nowhere. A zone that has filled its disk
 * must still start, so that it can be cleaned up.
 */
static int write_file(const char *field, struct error *error)
{
	const char *text = strchrnul(field, ' ');
	scoped_memory char *path = memory_printf("%.*s", (int)(text - field), field);
	scoped_memory char *folder = memory_printf("%s", path);

	text += *text == ' ';
	if (unlink(path) < 0 && mounting_make_folder(dirname(folder), error) < 0)
		return error->code == ENOSPC ? 0 : -1;

	scoped_fd int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);

	if ((fd < 0 || write(fd, text, strlen(text)) < 0) && errno != ENOSPC)
		return error_from_errno(error, "cannot write %s", path);
	return 0;
}

/* As Docker does. Where it cannot be made, the zone does without. */
static void link_mount_table(void)
{
	struct stat file;

	if (lstat("/etc/mtab", &file) < 0 || (S_ISREG(file.st_mode) && unlink("/etc/mtab") == 0))
		(void)!symlink("/proc/mounts", "/etc/mtab");
}

static int enter(const struct spec *spec, struct error *error)
{
	scoped_fd int stage = open(MOUNTING_STAGE, O_PATH | O_CLOEXEC);
	scoped_memory char *root = stage_root_of(spec);
	bool may_nest = !root && spec_find(spec, ALCOVE_SPEC_PRIVILEGED);
	scoped_fd int disk = may_nest ? storage_open_disk() : -1;
	scoped_fd int scratch = trust_open_scratch(spec);

	/* Volumes are filled before anything is mounted, which could hide the image's folders. */
	if ((root && mounting_bind(stage, root, STORAGE_ROOT, 0, error) < 0) ||
	    mounting_enter_root(STORAGE_ROOT, error) < 0 ||
	    spec_apply_each(spec, ALCOVE_SPEC_FILE, write_file, error) < 0 ||
	    (may_nest && storage_serve_engines(disk, error) < 0) ||
	    stage_each_mount(spec, stage_seed_volume, &stage, error) < 0)
		return -1;
	if (!root && !spec_find(spec, ALCOVE_SPEC_IDLE))
		link_mount_table();
	trust_cover_stores(spec, scratch);
	return stage_each_mount(spec, add_mount, &stage, error);
}

bool rootfs_shows_whole_zone(const struct spec *spec)
{
	return spec_find(spec, ALCOVE_SPEC_PRIVILEGED) || spec_find(spec, ALCOVE_SPEC_ROOT);
}

/* In place of the whole zone's, which is not measured. */
static void show_own_pressure(void)
{
	static const char *const files[][2] = {
		{"/sys/fs/cgroup/cpu.pressure", "/proc/pressure/cpu"},
		{"/sys/fs/cgroup/io.pressure", "/proc/pressure/io"},
		{"/sys/fs/cgroup/memory.pressure", "/proc/pressure/memory"},
	};

	for (size_t i = 0; i < ARRAY_LENGTH(files); i++)
		mount(files[i][0], files[i][1], NULL, MS_BIND, NULL);
}

static int make_working_folder(const char *path, struct error *error)
{
	if (mounting_make_place(path, true, error) == 0)
		return 0;
	return error_set(error, error->code, "cannot make the directory %s: %s", path,
			 strerror(error->code));
}

int rootfs_build(const struct spec *spec, struct error *error)
{
	bool has_run_folder = identity_is_present() || spec_find(spec, ALCOVE_SPEC_TRUST);

	/* The run folder comes after the spec's mounts, one of which may be /run. */
	if (set_names(spec, error) < 0 ||
	    spec_apply_each(spec, ALCOVE_SPEC_SYSCTL, system_set_sysctl, error) < 0 ||
	    enter(spec, error) < 0 || populate_dev(error) < 0 ||
	    spec_apply_each(spec, ALCOVE_SPEC_DEVICE, add_device, error) < 0 ||
	    (has_run_folder && run_folder_attach(error) < 0) ||
	    make_working_folder(spec_find(spec, ALCOVE_SPEC_CWD) ?: "/", error) < 0 ||
	    stage_each_mount(spec, finish_mount, NULL, error) < 0 ||
	    spec_apply_each(spec, ALCOVE_SPEC_READ_ONLY_PATH, protect, error) < 0 ||
	    spec_apply_each(spec, ALCOVE_SPEC_MASKED_PATH, mask, error) < 0)
		return -1;
	if (!rootfs_shows_whole_zone(spec))
		show_own_pressure();
	return spec_find(spec, ALCOVE_SPEC_READ_ONLY) ? mounting_make_read_only("/", error) : 0;
}
