#include "image/flatten/changeset.h"

#include <linux/limits.h>
#include <string.h>
#include <sys/param.h>

#include "base/memory.h"
#include "base/scope.h"
#include "image/unpacker.h"

#define WHITEOUT_PREFIX ".wh."
#define AUFS_PREFIX ".wh..wh."
#define OPAQUE_MARKER ".wh..wh..opq"
#define MAX_MAJOR 0xfff
#define MAX_MINOR 0xfffff

struct change {
	struct layer_reader *reader;
	struct tree *tree;
	struct disk *disk;
	struct archive_entry *entry;
};

static bool starts_with(const char *text, const char *start)
{
	return !strncmp(text, start, strlen(start));
}

static int read_attributes(const struct change *change, struct attributes *attributes,
			   struct error *error)
{
	uint64_t uid = (uint64_t)archive_entry_uid(change->entry);
	uint64_t gid = (uint64_t)archive_entry_gid(change->entry);
	int64_t mtime = archive_entry_mtime(change->entry);

	if (uid >= UINT32_MAX || gid >= UINT32_MAX)
		return error_set(error, ERANGE, "its owner is out of range");
	*attributes = (struct attributes){.uid = (uint32_t)uid,
					  .gid = (uint32_t)gid,
					  .mtime = (uint32_t)MIN(MAX(mtime, 0), UINT32_MAX),
					  .mode = (uint16_t)archive_entry_mode(change->entry)};
	if (S_ISLNK(attributes->mode))
		attributes->mode |= ACCESSPERMS;
	return xattrs_read(&change->disk->waiting_xattrs, change->entry, &attributes->xattrs,
			   error);
}

static int copy_contents(const struct change *change, struct node *node, struct error *error)
{
	struct piece piece;
	int found;

	node->data = disk_begin_file(change->disk, archive_entry_size(change->entry), error);
	if (!node->data)
		return -1;
	while ((found = layer_reader_next_piece(change->reader, &piece, error)) > 0)
		if (disk_write_file(change->disk, piece.offset, piece.data, piece.length, error))
			return -1;
	return found ? -1 : disk_end_file(change->disk, error);
}

static int read_target(struct archive_entry *entry, struct node *node, struct error *error)
{
	const char *target = archive_entry_symlink(entry);

	if (!target || !*target || strlen(target) >= PATH_MAX)
		return error_set(error, EINVAL, "a link's target must have 1 to %d bytes",
				 PATH_MAX - 1);
	node->target = memory_printf("%s", target);
	return 0;
}

static int read_device(struct archive_entry *entry, struct node *node, struct error *error)
{
	dev_t major = archive_entry_rdevmajor(entry), minor = archive_entry_rdevminor(entry);

	if (major > MAX_MAJOR || minor > MAX_MINOR)
		return error_set(error, ERANGE, "its device number is out of range");
	/* As Linux's new_encode_dev() has it. */
	node->device = (uint32_t)((minor & 0xff) | major << 8 | (minor & ~0xffUL) << 12);
	return 0;
}

static int add_node(const struct change *change, const char *path, struct error *error)
{
	struct attributes attributes = {0};

	if (read_attributes(change, &attributes, error))
		return -1;

	struct node *node = tree_add(change->tree, path, &attributes, error);

	if (!node)
		return -1;
	switch (attributes.mode & S_IFMT) {
	case S_IFREG:
		return copy_contents(change, node, error);
	case S_IFLNK:
		return read_target(change->entry, node, error);
	case S_IFCHR:
	case S_IFBLK:
		return read_device(change->entry, node, error);
	case S_IFDIR:
	case S_IFIFO:
		return 0;
	default:
		return error_set(error, ENOTSUP, "its type is not supported");
	}
}

static int add_hard_link(const struct change *change, const char *path, struct error *error)
{
	scoped_memory char *target = memory_printf("%s", archive_entry_hardlink(change->entry));

	if (!unpacker_clean_path(target))
		return error_set(error, EXDEV, "its link's target climbs out of the root");
	return tree_add_hard_link(change->tree, path, target, error);
}

static int apply_entry(const struct change *change, char *path, struct error *error)
{
	if (strlen(path) >= PATH_MAX)
		return error_set(error, ENAMETOOLONG, "its path is longer than %d bytes",
				 PATH_MAX - 1);
	if (!unpacker_clean_path(path))
		return error_set(error, EXDEV, "its path climbs out of the root");

	char *name = basename(path);

	if (!strcmp(name, OPAQUE_MARKER))
		return tree_clear_parent(change->tree, path, error);
	/* The bookkeeping of AUFS, which old images carry at their root. */
	if (starts_with(path, AUFS_PREFIX))
		return 0;
	if (starts_with(name, WHITEOUT_PREFIX)) {
		const char *hidden = name + strlen(WHITEOUT_PREFIX);

		memmove(name, hidden, strlen(hidden) + 1);
		return tree_white_out(change->tree, path, error);
	}
	if (archive_entry_hardlink(change->entry))
		return add_hard_link(change, path, error);
	return add_node(change, path, error);
}

int changeset_apply(struct layer_reader *reader, struct tree *tree, struct disk *disk,
		    struct error *error)
{
	struct change change = {.reader = reader, .tree = tree, .disk = disk};
	int found;

	while ((found = layer_reader_next_entry(reader, &change.entry, error)) > 0) {
		const char *name = archive_entry_pathname(change.entry);
		scoped_memory char *path = memory_printf("%s", name ? name : "");

		if (apply_entry(&change, path, error))
			return error_wrap(error, "'%.200s'", name ? name : "");
	}
	return found;
}
