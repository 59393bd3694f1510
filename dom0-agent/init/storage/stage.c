#include "init/storage/stage.h"

#include <alcove/network.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/queue.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "init/storage/mounting.h"

#define RESOLVER "resolv.conf"

/* One use of a staged source. */
struct use {
	LIST_ENTRY(use) link;
	const char *owner; /* the bytes of the container's spec */
	char *path;
};

static LIST_HEAD(, use) uses;

struct stage_mount stage_parse_mount(const char *field)
{
	char *rest = memory_printf("%s", field);
	struct stage_mount mount = {.type = strsep(&rest, " ")};

	mount.options = strsep(&rest, " ") ?: "";
	mount.source = strsep(&rest, " ") ?: "";
	mount.path = rest ?: "";
	return mount;
}

void stage_free_mount(struct stage_mount *mount)
{
	free(mount->type);
}

char *stage_source_of(const struct stage_mount *mount)
{
	if (!strcmp(mount->type, "bind"))
		return memory_printf(ALCOVE_SHARE_TAG "/%s", mount->source);
	if (!strcmp(mount->type, "shm"))
		return memory_printf("shm-%s", mount->source);
	return strcmp(mount->type, "resolver") ? NULL : memory_printf(RESOLVER);
}

char *stage_root_of(const struct spec *spec)
{
	return memory_printf(ALCOVE_ROOTS_TAG "/%s", spec_find(spec, ALCOVE_SPEC_ROOT));
}

static int mount_once(const char *source, const char *type, const char *name, unsigned long flags,
		      const char *options, struct error *error)
{
	scoped_memory char *path = memory_printf(MOUNTING_STAGE "/%s", name);

	if (access(path, F_OK) == 0 ||
	    mounting_add_from(source, type, path, flags, options, error) == 0)
		return 0;
	rmdir(path);
	return -1;
}

/*
 * Each entry of a served tree is mounted when it is first entered. If each container did that for
 * itself, they would see one file as two: with two caches, and no lock or socket in common.
 */
static void begin_use(const struct spec *spec, const char *staged)
{
	struct use *use = memory_zeroed(sizeof(*use));

	use->owner = spec->bytes;
	use->path = memory_printf(MOUNTING_STAGE "/%s", staged);
	LIST_INSERT_HEAD(&uses, use, link);
	scope_close(&(int){open(use->path, O_PATH | O_DIRECTORY | O_CLOEXEC)});
}

static int write_resolver(struct error *error)
{
	static const char text[] = "nameserver " ALCOVE_NET_GATEWAY_TEXT "\n";
	scoped_fd int fd = open(MOUNTING_STAGE "/" RESOLVER, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);

	if (fd < 0 || file_write_fd(fd, text, strlen(text)) < 0)
		return error_from_errno(error, "cannot write " RESOLVER);
	return 0;
}

static int add_source(const struct spec *spec, const char *field, struct error *error)
{
	scoped_mount struct stage_mount mount = stage_parse_mount(field);
	scoped_memory char *staged = stage_source_of(&mount);
	unsigned long flags = 0;
	scoped_memory char *data = mounting_parse_options(mount.options, &flags);

	if (!strcmp(mount.type, "resolver"))
		return write_resolver(error);
	if (!strcmp(mount.type, "shm"))
		return mount_once("shm", "tmpfs", staged, MS_NOSUID | MS_NODEV, data, error);
	if (!staged)
		return 0;
	if (mount_once(ALCOVE_SHARE_TAG, "virtiofs", ALCOVE_SHARE_TAG, MS_NOSUID | MS_NODEV, NULL,
		       error) < 0)
		return -1;
	begin_use(spec, staged);
	return 0;
}

int stage_add(const struct spec *spec, struct error *error)
{
	size_t position = 0;

	if (!spec_find(spec, ALCOVE_SPEC_ROOT))
		return 0;
	if (mount_once(ALCOVE_ROOTS_TAG, "virtiofs", ALCOVE_ROOTS_TAG, MS_NODEV, NULL, error) < 0)
		return -1;

	scoped_memory char *root = stage_root_of(spec);

	begin_use(spec, root);
	for (const char *field; (field = spec_next_of(spec, &position, ALCOVE_SPEC_MOUNT));)
		if (add_source(spec, field, error) < 0)
			return -1;
	return 0;
}

static bool is_in_use(const char *path)
{
	const struct use *use;

	LIST_FOREACH(use, &uses, link)
		if (!strcmp(use->path, path))
			return true;
	return false;
}

void stage_release(const struct spec *spec)
{
	struct use *next;

	for (struct use *use = LIST_FIRST(&uses); use; use = next) {
		next = LIST_NEXT(use, link);
		if (use->owner != spec->bytes)
			continue;
		LIST_REMOVE(use, link);
		if (!is_in_use(use->path))
			umount2(use->path, MNT_DETACH);
		free(use->path);
		free(use);
	}
}

void stage_leave(int stage)
{
	if (fchdir(stage) < 0)
		return;
	umount2(ALCOVE_ROOTS_TAG, MNT_DETACH);
	umount2(ALCOVE_SHARE_TAG, MNT_DETACH);
	(void)!chdir("/");
}
