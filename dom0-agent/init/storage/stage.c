#include "init/storage/stage.h"

#include <alcove/network.h>
#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "init/channel.h"
#include "init/container/user.h"
#include "init/review/bases.h"
#include "init/storage/mounting.h"
#include "init/storage/seed.h"
#include "init/storage/served.h"
#include "init/storage/storage.h"

#define RESOLVER "resolv.conf"
/* What the container sees of a volume, which keeps lost+found out; the number is its version. */
#define DATA "data-1"
/* FIFREEZE; <linux/fs.h> cannot be included beside <sys/mount.h>. */
#define FREEZE _IOWR('X', 119, int)

static int writable_fds[ALCOVE_MAX_VOLUMES];
static size_t writable_count;

bool stage_is_type(const struct stage_mount *wanted, const char *type)
{
	return !strcmp(wanted->type, type);
}

static char *staged_source(const struct stage_mount *wanted)
{
	if (stage_is_type(wanted, "bind"))
		return memory_printf(ALCOVE_SHARE_TAG "/%s", wanted->source);
	if (stage_is_type(wanted, "volume"))
		return memory_printf("%s/" DATA, wanted->source);
	if (stage_is_type(wanted, "review"))
		return memory_printf(LAYERS_VIEW_PREFIX "%s", wanted->source);
	if (stage_is_type(wanted, "shm"))
		return memory_printf("shm-%s", wanted->source);
	return stage_is_type(wanted, "resolver") ? memory_printf(RESOLVER) : NULL;
}

int stage_each_mount(const struct spec *spec, stage_step *step, void *context, struct error *error)
{
	size_t position = 0;

	for (const char *field; (field = spec_next_of(spec, &position, ALCOVE_SPEC_MOUNT));) {
		scoped_memory char *copy = memory_printf("%s", field);
		char *rest = copy;
		struct stage_mount wanted = {.type = strsep(&rest, " ")};
		scoped_memory char *data =
			mounting_parse_options(strsep(&rest, " ") ?: "", &wanted.flags);

		wanted.data = data;
		wanted.source = strsep(&rest, " ") ?: "";
		wanted.path = rest ?: "";

		scoped_memory char *staged = staged_source(&wanted);

		wanted.staged = staged;
		if (step(&wanted, context, error) < 0)
			return -1;
	}
	return 0;
}

char *stage_root_of(const struct spec *spec)
{
	const char *entry = spec_find(spec, ALCOVE_SPEC_ROOT);

	return entry ? memory_printf(ALCOVE_ROOTS_TAG "/%s", entry) : NULL;
}

static int mount_shm(const struct stage_mount *wanted, struct error *error)
{
	scoped_memory char *path = memory_printf(MOUNTING_STAGE "/%s", wanted->staged);

	if (access(path, F_OK) == 0 ||
	    mounting_add_from("shm", "tmpfs", path, MS_NOSUID | MS_NODEV, wanted->data, error) == 0)
		return 0;
	rmdir(path);
	return -1;
}

static int write_resolver(struct error *error)
{
	static const char text[] = "nameserver " ALCOVE_NET_GATEWAY_TEXT "\n";
	scoped_fd int fd = open(MOUNTING_STAGE "/" RESOLVER, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);

	if (fd < 0 || file_write_fd(fd, text, strlen(text)) < 0)
		return error_from_errno(error, "cannot write " RESOLVER);
	return 0;
}

/* A template's disks all seem writable, and ext4 would try to recover this one. */
static int make_read_only(const char *device, struct error *error)
{
	scoped_fd int fd = open(device, O_RDONLY | O_CLOEXEC);

	if (fd < 0 || ioctl(fd, BLKROSET, &(int){1}) < 0)
		return error_from_errno(error, "cannot make %s read-only", device);
	return 0;
}

static int mount_volume(const struct stage_mount *wanted, struct error *error)
{
	/* The image and the zone's own disk come first. */
	scoped_memory char *device =
		memory_printf("/dev/vd%c", 'c' + (int)strtol(wanted->source, NULL, 10));
	scoped_memory char *folder = memory_printf(MOUNTING_STAGE "/%s", wanted->source);
	scoped_memory char *data = memory_printf("%s/" DATA, folder);
	bool is_read_only = wanted->flags & MS_RDONLY;

	if (is_read_only && make_read_only(device, error) < 0)
		return -1;
	if (mounting_add_from(device, "ext4", folder, wanted->flags & MS_RDONLY,
			      STORAGE_EXT4_OPTIONS, error) < 0)
		return error_wrap(
			error,
			error->code == EROFS
				? "the volume for %s needs recovery; mount it writable once"
				: "the volume for %s is damaged",
			wanted->path);
	if (is_read_only && access(data, F_OK) < 0)
		/* Nothing was ever written to it. */
		return mounting_add("tmpfs", folder, 0, "mode=755", error) < 0
			       ? -1
			       : mounting_make_folder(data, error);
	if (is_read_only || writable_count == ALCOVE_MAX_VOLUMES)
		return 0;
	writable_fds[writable_count++] = open(folder, O_DIRECTORY | O_CLOEXEC);
	return mounting_make_folder(data, error);
}

/* A user that cannot be found fails the workload later, with a better message. */
static int name_owner(const struct spec *spec, struct error *error)
{
	scoped_fd int root = open(STORAGE_ROOT, O_PATH | O_CLOEXEC);
	struct alcove_owner owner = {0};
	struct error ignored;
	struct user user;

	if (!user_find(&user, spec_find(spec, ALCOVE_SPEC_USER) ?: "", root, &ignored))
		owner = (struct alcove_owner){user.uid, user.gid};
	user_free(&user);

	scoped_fd int channel = channel_connect(ALCOVE_INIT_OWNER_PORT, error);

	if (channel >= 0 && file_write_fd(channel, &owner, sizeof(owner)) < 0)
		return error_from_errno(error, "cannot reach the file server");
	return channel < 0 ? -1 : 0;
}

static int mount_host_tree(const struct spec *spec, bool is_overlaid, struct error *error)
{
	static bool has_named_owner;

	if (!has_named_owner && spec_find(spec, ALCOVE_SPEC_NAME_OWNER) &&
	    name_owner(spec, error) < 0)
		return -1;
	has_named_owner = true;
	return served_mount(is_overlaid ? ALCOVE_ROOTS_TAG : ALCOVE_SHARE_TAG, is_overlaid, error);
}

static int add_source(const struct stage_mount *wanted, void *spec, struct error *error)
{
	if (stage_is_type(wanted, "resolver"))
		return write_resolver(error);
	if (stage_is_type(wanted, "shm"))
		return mount_shm(wanted, error);
	if (stage_is_type(wanted, "volume"))
		return mount_volume(wanted, error);
	if (stage_is_type(wanted, "review"))
		return mount_host_tree(spec, true, error)
			       ?: layers_add(strtoul(wanted->source, NULL, 10), wanted->path,
					     error);
	return stage_is_type(wanted, "bind") ? mount_host_tree(spec, false, error) : 0;
}

int stage_add(const struct spec *spec, struct error *error)
{
	if (spec_find(spec, ALCOVE_SPEC_ROOT) && served_mount(ALCOVE_ROOTS_TAG, false, error) < 0)
		return -1;
	if (stage_each_mount(spec, add_source, (void *)spec, error) < 0)
		return -1;
	for_each(layers, all_layers)
		bases_begin(layers);
	return all_layers.count ? served_refresh(ALCOVE_ROOTS_TAG, true, error) : 0;
}

int stage_seed_volume(const struct stage_mount *wanted, void *stage, struct error *error)
{
	if (!stage_is_type(wanted, "volume") || (wanted->flags & MS_RDONLY))
		return 0;

	scoped_fd int volume = openat(*(int *)stage, wanted->source, O_DIRECTORY | O_CLOEXEC);

	return seed_if_empty(volume, DATA, wanted->path, error);
}

void stage_sync_volumes(void)
{
	for (int number = 0; number < ALCOVE_MAX_VOLUMES; number++) {
		scoped_memory char *path = memory_printf(MOUNTING_STAGE "/%d", number);
		scoped_fd int volume = open(path, O_DIRECTORY | O_CLOEXEC);

		if (volume >= 0)
			syncfs(volume);
	}
}

/* Freezing also empties the journal, without which no zone could mount it read-only. */
int stage_flush_volumes(struct error *error)
{
	int result = 0;

	for (size_t i = 0; i < writable_count; i++)
		if (ioctl(writable_fds[i], FREEZE, 0) < 0 && errno != EBUSY)
			result = error_from_errno(error, ALCOVE_UNFLUSHED_TEXT " a volume");
	if (writable_count)
		storage_await_discards();
	return result;
}
