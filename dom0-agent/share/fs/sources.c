#include "share/fs/sources.h"

#include <errno.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/array.h"
#include "base/memory.h"
#include "share/fs/settings.h"

#define ZFS_SUPER_MAGIC 0x2fc12fc1
#define BCACHEFS_SUPER_MAGIC 0xca451a4e
#define STATMOUNT_SB_BASIC 1
#define MINOR_BITS 20
/* Together these stay within the 53 bits that JavaScript's numbers hold. */
#define INODE_BITS 40
#define MAX_DEVICES 8191

/* Not FAT and its kin: a name there has many spellings, and an event gives only one. */
static const unsigned long local_types[] = {
	EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC,	BTRFS_SUPER_MAGIC,     F2FS_SUPER_MAGIC,
	ZFS_SUPER_MAGIC,  BCACHEFS_SUPER_MAGIC, OVERLAYFS_SUPER_MAGIC, TMPFS_MAGIC,
	SQUASHFS_MAGIC,	  EROFS_SUPER_MAGIC_V1,
};

struct sources sources;
static const struct source *tree;
static uint32_t first_device; /* of the first entry that the zone looked up, or 0 */
static uint32_t devices[MAX_DEVICES];
static size_t device_count;

uint32_t source_device(const struct statx *status)
{
	return status->stx_dev_major << MINOR_BITS | status->stx_dev_minor;
}

struct source *source_find(const struct statx *status)
{
	struct source *source;

	LIST_FOREACH(source, &sources, link)
		if (source->mount_id == status->stx_mnt_id)
			break;
	return source;
}

/* A container sees only its own root, but it may see any of the host directories. */
static uint32_t choose_home(uint32_t device, const struct source *outer)
{
	if (outer != tree)
		return outer->home_device;
	if (!outer || settings.serves_roots)
		return device;
	return first_device = first_device ?: device;
}

/* statfs() on 9P gives the type of what lies behind it, so that is only for an older kernel. */
static uint64_t find_type(int fd, const struct statx *status)
{
	struct {
		uint32_t bytes, spare;
		uint64_t mount_id, wanted;
	} question = {sizeof(question), 0, status->stx_mnt_id, STATMOUNT_SB_BASIC};
	struct {
		uint64_t unused[3], type;
	} answer;
	struct statfs system;

	if (!syscall(SOURCES_STATMOUNT, &question, &answer, sizeof(answer), 0))
		return answer.type;
	return errno == ENOENT || fstatfs(fd, &system) ? 0 : (uint64_t)system.f_type;
}

struct source *source_add(int fd, const struct statx *status, const struct source *outer)
{
	struct source *source = memory_zeroed(sizeof(*source));
	uint64_t type = find_type(fd, status);

	source->mount_id = status->stx_mnt_id;
	source->home_device = choose_home(source_device(status), outer);
	for (size_t i = 0; i < ARRAY_LENGTH(local_types); i++)
		source->is_local |= type == local_types[i];
	source->is_overlay = type == OVERLAYFS_SUPER_MAGIC;
	source->dates_mappings = type != TMPFS_MAGIC;
	LIST_INSERT_HEAD(&sources, source, link);
	if (!outer)
		tree = source;
	return source;
}

void source_release(struct source *source)
{
	if (--source->uses)
		return;
	LIST_REMOVE(source, link);
	if (source == tree) {
		tree = NULL;
		first_device = device_count = 0;
	}
	free(source);
}

uint64_t source_inode_number(const struct source *source, uint32_t device, uint64_t inode)
{
	uint64_t index = 0;

	if (device == source->home_device)
		return inode;
	while (index < device_count && devices[index] != device)
		index++;
	if (index == MAX_DEVICES)
		index = device % MAX_DEVICES;
	else if (index == device_count)
		devices[device_count++] = device;
	return inode ^ (index + 1) << INODE_BITS;
}
