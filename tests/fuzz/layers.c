/*
 * The input describes the entries of an image's layers. They are packed as tar files, damaged a
 * little, and flattened. The disk must read back as the tree, and the tree be what the entries say.
 */
#include <sqfs/compressor.h>
#include <sqfs/frag_table.h>
#include <sqfs/id_table.h>
#include <sqfs/xattr_writer.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/scope.h"
#include "disk_check.h"
#include "fuzz.h"
#include "image/flatten/changeset.h"
#include "image/flatten/inodes.h"
#include "image/limits.h"
#include "layer_plan.h"

#define MOST_LAYERS 6

static struct layer_plan plan;

static bool is_below(const char *path, const char *folder)
{
	size_t length = strlen(folder);

	return !length || (!strncmp(path, folder, length) && path[length] == '/');
}

/* The OCI image spec's "Applying Changesets" and "Whiteouts", for an image with no links. */
static bool removes(const struct planned_entry *later, const struct planned_entry *file)
{
	scoped_memory char *path = strdup(later->clean_path);
	char *name = basename(path);
	bool is_above = later->layer > file->layer;

	if (!strcmp(name, ".wh..wh..opq")) {
		path[name - path - (name > path)] = '\0';
		return is_above && is_below(file->clean_path, path);
	}
	if (!strncmp(path, ".wh..wh.", strlen(".wh..wh.")))
		return false;
	if (!strncmp(name, ".wh.", strlen(".wh."))) {
		memmove(name, name + strlen(".wh."), strlen(name) - strlen(".wh.") + 1);
		return is_above && *name &&
		       (!strcmp(file->clean_path, path) || is_below(file->clean_path, path));
	}
	return !strcmp(path, file->clean_path) || is_below(path, file->clean_path) ||
	       (later->type != AE_IFDIR && is_below(file->clean_path, path));
}

static const struct node *look_up(const struct dentry *entry, const char *path)
{
	scoped_memory char *copy = strdup(path);

	for (char *rest = copy; entry && rest;) {
		if (!S_ISDIR(entry->node->attributes.mode))
			return NULL;

		scoped_memory struct dentry **children = tree_list(entry);
		struct dentry **child = children;

		for (const char *name = strsep(&rest, "/"); *child && strcmp((*child)->name, name);)
			child++;
		entry = *child;
	}
	return entry ? entry->node : NULL;
}

static void check_survivors(const struct tree *tree)
{
	const struct planned_entry *end = plan.entries + plan.count;

	for (const struct planned_entry *file = plan.entries; file < end; file++) {
		if (file->type != AE_IFREG || strstr(file->clean_path, ".wh."))
			continue;

		const struct node *node = look_up(&tree->root, file->clean_path);
		bool survives = true;

		for (const struct planned_entry *later = file + 1; later < end; later++)
			survives &= !removes(later, file);
		REQUIRE(survives == (node && node->attributes.mtime == file->number));
	}
}

static int apply_layer(struct tree *tree, struct disk *disk, struct input *input,
		       struct error *error)
{
	scoped_layer_reader struct layer_reader reader = {0};
	scoped_fd int tar = layer_plan_pack(&plan, input, tree->layer);
	struct layer layer = {.blob.size = lseek(tar, 0, SEEK_END)};

	lseek(tar, 0, SEEK_SET);
	return layer_reader_open(&reader, tar, &layer, FREE_EXPANSION_BYTES, error) ||
	       changeset_apply(&reader, tree, disk, error) || layer_reader_finish(&reader, error);
}

static void discard(void *disk, struct file_data *data)
{
	disk_discard(disk, data);
}

/* The worker leaves this to its exit. */
static void release_disk(struct disk *disk)
{
	sqfs_destroy(disk->compressor);
	sqfs_destroy(disk->fragment_table);
	sqfs_destroy(disk->ids);
	sqfs_destroy(disk->xattrs);
	sqfs_destroy(disk->decompressor);
	xattrs_release(&disk->waiting_xattrs);
	for (uint32_t i = 0; i < disk->fragment_count; i++)
		for (struct remnant *each = disk->fragments[i].remnants, *next; each; each = next) {
			next = each->next;
			free(each);
		}
	free(disk->fragments);
	close(disk->fd);
	memset(disk, 0, offsetof(struct disk, block));
}

FUZZ(input)
{
	static struct disk disk;
	struct error error = {0};
	struct tree tree;
	int result = 0;

	REQUIRE(!disk_begin(&disk, memfd_create("disk", 0), &error));
	tree_init(&tree, discard, &disk);
	for (tree.layer = 1; !result && input->length && tree.layer <= MOST_LAYERS; tree.layer++)
		result = apply_layer(&tree, &disk, input, &error);
	if (result) {
		REQUIRE(error.code && error.message[0]);
	} else {
		REQUIRE(!disk_end_data(&disk, &error) && !inodes_write(&disk, &tree, &error) &&
			!disk_finish(&disk, &error));
		disk_check_against(disk.fd, &tree, plan.is_inexact ? NULL : &plan);
		if (!plan.is_inexact && !plan.has_links)
			check_survivors(&tree);
	}
	tree_release(&tree);
	release_disk(&disk);
	layer_plan_clear(&plan);
}
