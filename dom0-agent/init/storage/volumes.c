#include "init/storage/volumes.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "init/channel.h"
#include "init/container/user.h"
#include "init/storage/mounting.h"
#include "init/storage/seed.h"
#include "init/storage/storage.h"

/* Volume n is mounted on its number in here, and the host's tree on SHARES. */
#define STAGE MOUNTING_STAGE
#define SHARES "host"
/* What the container sees of a volume, which keeps lost+found out; the number is its version. */
#define DATA "data-1"
/* FIFREEZE; <linux/fs.h> cannot be included beside <sys/mount.h>. */
#define FREEZE _IOWR('X', 119, int)

struct entry {
	unsigned int number;
	bool is_read_only;
	const char *path;
};

static int stage_fd = -1;
static int writable_fds[ALCOVE_MAX_VOLUMES];
static size_t writable_count;

/* "NUMBER READ_ONLY PATH" */
static struct entry parse_entry(const char *value)
{
	char *rest;
	struct entry entry = {.number = (unsigned int)strtoul(value, &rest, 10)};

	entry.is_read_only = strtoul(rest, &rest, 10);
	entry.path = rest + (*rest == ' ');
	return entry;
}

static int mount_volume(struct entry entry, struct error *error)
{
	/* The image and the zone's own disk come first. */
	scoped_memory char *device = memory_printf("/dev/vd%c", 'c' + entry.number);
	scoped_memory char *folder = memory_printf(STAGE "/%u", entry.number);
	scoped_memory char *data = memory_printf("%s/" DATA, folder);

	if (mounting_add_from(device, "ext4", folder, entry.is_read_only ? MS_RDONLY : 0,
			      STORAGE_EXT4_OPTIONS, error) < 0)
		return error_wrap(
			error,
			error->code == EROFS
				? "the volume for %s needs recovery; mount it writable once"
				: "the volume for %s is damaged",
			entry.path);
	if (entry.is_read_only && access(data, F_OK) < 0)
		/* Nothing was ever written to it. */
		return mounting_add("tmpfs", folder, 0, "mode=755", error) < 0
			       ? -1
			       : mounting_make_folder(data, error);
	if (entry.is_read_only || writable_count == ALCOVE_MAX_VOLUMES)
		return 0;
	writable_fds[writable_count++] = open(folder, O_DIRECTORY | O_CLOEXEC);
	return mounting_make_folder(data, error);
}

static FILE *open_in_image(const char *path)
{
	struct open_how how = {.flags = O_RDONLY | O_NONBLOCK | O_CLOEXEC,
			       .resolve = RESOLVE_IN_ROOT};
	scoped_fd int root = open(STORAGE_ROOT, O_PATH | O_CLOEXEC);

	return fdopen((int)syscall(SYS_openat2, root, path, &how, sizeof(how)), "r");
}

/* A user that cannot be found fails the workload later, with a better message. */
static struct alcove_owner find_owner(const struct spec *spec)
{
	FILE *passwd = open_in_image("/etc/passwd"), *group = open_in_image("/etc/group");
	struct alcove_owner owner = {0};
	struct error ignored;
	struct user user;

	if (!user_resolve(&user, spec_find(spec, ALCOVE_SPEC_USER) ?: "", passwd, group, &ignored))
		owner = (struct alcove_owner){user.uid, user.gid};
	user_free(&user);
	if (passwd)
		(void)fclose(passwd);
	if (group)
		(void)fclose(group);
	return owner;
}

static int mount_shares(const struct spec *spec, struct error *error)
{
	struct alcove_owner owner = find_owner(spec);
	scoped_fd int channel = channel_connect(ALCOVE_INIT_OWNER_PORT, error);

	if (channel < 0)
		return -1;
	if (file_write_fd(channel, &owner, sizeof(owner)) < 0)
		return error_from_errno(error, "cannot reach the file server");
	return mounting_add_from(ALCOVE_SHARE_TAG, "virtiofs", STAGE "/" SHARES,
				 MS_NOSUID | MS_NODEV, NULL, error);
}

int volumes_mount(const struct spec *spec, struct error *error)
{
	size_t position = 0;

	for (const char *value; (value = spec_next_of(spec, &position, ALCOVE_SPEC_VOLUME));)
		if (mount_volume(parse_entry(value), error) < 0)
			return -1;
	return spec_find(spec, ALCOVE_SPEC_SHARE) ? mount_shares(spec, error) : 0;
}

void volumes_keep_in_reach(const struct spec *spec)
{
	if (spec_find(spec, ALCOVE_SPEC_VOLUME) || spec_find(spec, ALCOVE_SPEC_SHARE))
		stage_fd = open(STAGE, O_PATH | O_CLOEXEC);
}

static int bind_to_place(const char *staged, struct entry entry, struct error *error)
{
	return mounting_bind(stage_fd, staged, entry.path,
			     entry.is_read_only ? MOUNT_ATTR_RDONLY : 0, error);
}

/* Before anything is mounted, which could hide the image's folders. */
static int seed_volumes(const struct spec *spec, struct error *error)
{
	size_t position = 0;

	for (const char *value; (value = spec_next_of(spec, &position, ALCOVE_SPEC_VOLUME));) {
		struct entry entry = parse_entry(value);
		scoped_memory char *folder = memory_printf("%u", entry.number);
		scoped_fd int volume = openat(stage_fd, folder, O_DIRECTORY | O_CLOEXEC);

		if (!entry.is_read_only && seed_if_empty(volume, DATA, entry.path, error) < 0)
			return -1;
	}
	return 0;
}

static int attach_volume(struct entry entry, struct error *error)
{
	scoped_memory char *data = memory_printf("%u/" DATA, entry.number);

	return bind_to_place(data, entry, error);
}

static int attach_share(struct entry entry, struct error *error)
{
	scoped_memory char *staged = memory_printf(SHARES "/%u", entry.number);

	return bind_to_place(staged, entry, error);
}

int volumes_attach(const struct spec *spec, struct error *error)
{
	enum alcove_spec_tag tag;
	size_t position = 0;
	int result = seed_volumes(spec, error);

	for (const char *value; !result && (value = spec_next(spec, &position, &tag));) {
		if (tag == ALCOVE_SPEC_TMPFS)
			result = mounting_add_tmpfs(value, error);
		else if (tag == ALCOVE_SPEC_VOLUME)
			result = attach_volume(parse_entry(value), error);
		else if (tag == ALCOVE_SPEC_SHARE)
			result = attach_share(parse_entry(value), error);
	}
	scope_close(&stage_fd);
	return result;
}

/* Freezing also empties the journal, without which no zone could mount it read-only. */
int volumes_flush(struct error *error)
{
	int result = 0;

	for (size_t i = 0; i < writable_count; i++)
		if (ioctl(writable_fds[i], FREEZE, 0) < 0 && errno != EBUSY)
			result = error_from_errno(error, ALCOVE_UNFLUSHED_TEXT " a volume");
	if (writable_count)
		storage_await_discards();
	return result;
}
