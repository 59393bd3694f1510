#include "init/storage/bundle_root.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/array.h"
#include "base/memory.h"
#include "base/scope.h"
#include "init/storage/devices.h"
#include "init/storage/mounting.h"
#include "init/storage/rootfs.h"
#include "init/storage/seed.h"
#include "init/storage/stage.h"
#include "init/storage/storage.h"
#include "init/system.h"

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
	return !strcmp(wanted->type, "tmpfs") || !strcmp(wanted->type, "copy");
}

/* It stays writable until all that lies within it is there. */
static int mount_memory(const struct stage_mount *wanted, unsigned long flags, const char *data,
			struct error *error)
{
	scoped_fd int covered = open(wanted->path, O_DIRECTORY | O_CLOEXEC);
	struct stat folder = {.st_mode = S_ISVTX | ACCESSPERMS};

	fstat(covered, &folder);

	scoped_memory char *options = memory_printf("mode=%o,%s", folder.st_mode & ALLPERMS, data);

	if (covered < 0 && mounting_make_place(wanted->path, true, error) < 0)
		return -1;
	if (mount(wanted->source, wanted->path, "tmpfs", flags & ~MS_RDONLY, options) < 0)
		return error_from_errno(error, "cannot mount tmpfs on %s", wanted->path);
	if (covered < 0 || strcmp(wanted->type, "copy") != 0)
		return 0;

	scoped_fd int fresh = open(wanted->path, O_DIRECTORY | O_CLOEXEC);

	if (seed_copy(covered, fresh) < 0)
		return error_from_errno(error, "cannot fill the tmpfs on %s", wanted->path);
	return 0;
}

static int add_mount(int stage, const char *field, struct error *error)
{
	scoped_mount struct stage_mount wanted = stage_parse_mount(field);
	scoped_memory char *staged = stage_source_of(&wanted);
	unsigned long flags = 0;
	scoped_memory char *data = mounting_parse_options(wanted.options, &flags);

	if (staged)
		return mounting_bind(stage, staged, wanted.path, bind_attributes(flags), error);
	if (is_in_memory(&wanted))
		return mount_memory(&wanted, flags, data, error);
	if (mounting_make_place(wanted.path, true, error) < 0)
		return -1;
	if (mount(wanted.source, wanted.path, wanted.type, flags, data) < 0)
		return error_from_errno(error, "cannot mount %s on %s", wanted.type, wanted.path);
	return 0;
}

static int finish_mount(const char *field, struct error *error)
{
	scoped_mount struct stage_mount wanted = stage_parse_mount(field);
	unsigned long flags = 0;

	free(mounting_parse_options(wanted.options, &flags));
	if (is_in_memory(&wanted) && (flags & MS_RDONLY))
		return mounting_make_read_only(wanted.path, error);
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

static int enter(const struct spec *spec, int stage, struct error *error)
{
	scoped_memory char *root = stage_root_of(spec);
	size_t position = 0;

	if (mounting_bind(stage, root, STORAGE_ROOT, 0, error) < 0 ||
	    mounting_enter_root(STORAGE_ROOT, error) < 0)
		return -1;
	for (const char *field; (field = spec_next_of(spec, &position, ALCOVE_SPEC_MOUNT));)
		if (add_mount(stage, field, error) < 0)
			return -1;
	stage_leave(stage);
	return 0;
}

int bundle_root_build(const struct spec *spec, struct error *error)
{
	scoped_fd int stage = open(MOUNTING_STAGE, O_PATH | O_CLOEXEC);

	if (set_names(spec, error) < 0 ||
	    spec_apply_each(spec, ALCOVE_SPEC_SYSCTL, system_set_sysctl, error) < 0 ||
	    enter(spec, stage, error) < 0 || devices_populate(error) < 0 ||
	    spec_apply_each(spec, ALCOVE_SPEC_DEVICE, add_device, error) < 0 ||
	    rootfs_attach_run_folder(spec, error) < 0 ||
	    mounting_make_place(spec_find(spec, ALCOVE_SPEC_CWD) ?: "/", true, error) < 0 ||
	    spec_apply_each(spec, ALCOVE_SPEC_MOUNT, finish_mount, error) < 0 ||
	    spec_apply_each(spec, ALCOVE_SPEC_READ_ONLY_PATH, protect, error) < 0 ||
	    spec_apply_each(spec, ALCOVE_SPEC_MASKED_PATH, mask, error) < 0)
		return -1;
	return spec_find(spec, ALCOVE_SPEC_READ_ONLY) ? mounting_make_read_only("/", error) : 0;
}
