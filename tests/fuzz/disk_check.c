#include "disk_check.h"

#include <limits.h>
#include <sqfs/compressor.h>
#include <sqfs/data_reader.h>
#include <sqfs/dir_reader.h>
#include <sqfs/id_table.h>
#include <sqfs/inode.h>
#include <sys/stat.h>

#include "base/memory.h"
#include "base/scope.h"
#include "image/flatten/disk.h"

struct reading {
	const struct layer_plan *plan;
	sqfs_data_reader_t *data;
	const struct dentry *root;
};

static void check_contents(const struct reading *reading, const sqfs_inode_generic_t *inode)
{
	REQUIRE(inode->base.mod_time - 1 < reading->plan->count);

	const struct planned_entry *file = &reading->plan->entries[inode->base.mod_time - 1];
	scoped_memory uint8_t *expected = layer_plan_contents(file);
	scoped_memory uint8_t *found = malloc(file->size + 1);

	REQUIRE(inode->data.file_ext.file_size == file->size);
	REQUIRE(sqfs_data_reader_read(reading->data, inode, 0, found, file->size) ==
		(int32_t)file->size);
	REQUIRE(!memcmp(found, expected, file->size));
}

static uint32_t count_names(const struct dentry *entry, const struct node *node)
{
	if (!S_ISDIR(entry->node->attributes.mode))
		return entry->node == node;

	scoped_memory struct dentry **children = tree_list(entry);
	uint32_t count = 0;

	for (struct dentry **child = children; *child; child++)
		count += count_names(*child, node);
	return count;
}

static void check_entry(const struct reading *reading, const sqfs_tree_node_t *found,
			const struct dentry *entry);

static void check_folder(const struct reading *reading, const sqfs_tree_node_t *folder,
			 const struct dentry *entry)
{
	scoped_memory struct dentry **children = tree_list(entry);
	const sqfs_tree_node_t *found = folder->children;

	for (struct dentry **child = children; *child; child++, found = found->next) {
		const char *name = (*child)->name;

		REQUIRE(*name && strlen(name) <= NAME_MAX && !strchr(name, '/'));
		REQUIRE(strcmp(name, ".") && strcmp(name, ".."));
		REQUIRE(found && !strcmp((const char *)found->name, name));
		/* Linux stops looking at the first name that sorts too late. */
		REQUIRE(child == children || strcmp(child[-1]->name, name) < 0);
		check_entry(reading, found, *child);
	}
	REQUIRE(!found);
}

static void check_entry(const struct reading *reading, const sqfs_tree_node_t *found,
			const struct dentry *entry)
{
	const sqfs_inode_generic_t *inode = found->inode;
	const struct node *node = entry->node;
	struct attributes wanted = node->attributes;

	REQUIRE(inode->base.mode == wanted.mode && inode->base.mod_time == wanted.mtime);
	REQUIRE(found->uid == wanted.uid && found->gid == wanted.gid);
	if (S_ISDIR(wanted.mode)) {
		check_folder(reading, found, entry);
		return;
	}
	REQUIRE(node->link_count == count_names(reading->root, node));
	if (S_ISLNK(wanted.mode))
		REQUIRE(inode->data.slink_ext.target_size == strlen(node->target) &&
			!memcmp(inode->extra, node->target, strlen(node->target)));
	if (S_ISREG(wanted.mode) && reading->plan)
		check_contents(reading, inode);
}

void disk_check_against(int fd, const struct tree *tree, const struct layer_plan *plan)
{
	scoped_memory char *path = memory_printf("/proc/self/fd/%d", fd);
	sqfs_file_t *file = sqfs_open_file(path, SQFS_FILE_OPEN_READ_ONLY);
	sqfs_id_table_t *ids = sqfs_id_table_create(0);
	sqfs_compressor_config_t config;
	sqfs_compressor_t *compressor;
	sqfs_tree_node_t *root;
	sqfs_super_t super;

	REQUIRE(file && !sqfs_super_read(&super, file));
	sqfs_compressor_config_init(&config, super.compression_id, super.block_size,
				    SQFS_COMP_FLAG_UNCOMPRESS);
	REQUIRE(!sqfs_compressor_create(&config, &compressor));
	REQUIRE(!sqfs_id_table_read(ids, file, &super, compressor));

	sqfs_dir_reader_t *folders = sqfs_dir_reader_create(&super, compressor, file, 0);
	sqfs_data_reader_t *data = sqfs_data_reader_create(file, super.block_size, compressor, 0);

	REQUIRE(!sqfs_data_reader_load_fragment_table(data, &super));
	REQUIRE(!sqfs_dir_reader_get_full_hierarchy(folders, ids, NULL, 0, &root));
	check_entry(&(struct reading){plan, data, &tree->root}, root, &tree->root);
	sqfs_dir_tree_destroy(root);
	sqfs_destroy(data);
	sqfs_destroy(folders);
	sqfs_destroy(compressor);
	sqfs_destroy(ids);
	sqfs_destroy(file);
}
