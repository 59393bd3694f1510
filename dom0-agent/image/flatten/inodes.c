#include "image/flatten/inodes.h"

#include <errno.h>
#include <sqfs/dir_writer.h>
#include <sqfs/error.h>
#include <sqfs/id_table.h>
#include <sqfs/inode.h>
#include <sqfs/meta_writer.h>
#include <string.h>
#include <sys/stat.h>

#include "base/memory.h"
#include "base/scope.h"

/* The functions that take a writer return a libsquashfs status. */
struct writer {
	struct disk *disk;
	sqfs_meta_writer_t *inodes;
	sqfs_dir_writer_t *folders;
};

static void number_inodes(const struct dentry *entry, uint32_t *count)
{
	if (S_ISDIR(entry->node->attributes.mode)) {
		scoped_memory struct dentry **children = tree_list(entry);

		for (struct dentry **child = children; *child; child++)
			number_inodes(*child, count);
	}
	if (!entry->node->inode_number)
		entry->node->inode_number = ++*count;
}

static sqfs_inode_generic_t *new_inode(uint16_t type, const void *payload, size_t payload_bytes)
{
	sqfs_inode_generic_t *inode = memory_zeroed(sizeof(*inode) + payload_bytes);

	inode->base.type = type;
	inode->payload_bytes_available = inode->payload_bytes_used = (uint32_t)payload_bytes;
	memcpy(inode->extra, payload, payload_bytes);
	return inode;
}

static sqfs_inode_generic_t *make_file_inode(const struct disk *disk, const struct node *node,
					     uint32_t xattrs)
{
	const struct file_data *data = node->data;
	sqfs_inode_generic_t *inode = new_inode(SQFS_INODE_EXT_FILE, data->block_sizes,
						data->block_count * sizeof(uint32_t));
	uint64_t hole_bytes = 0;

	for (uint32_t i = 0; i < data->size / DISK_BLOCK_BYTES; i++)
		hole_bytes += data->block_sizes[i] ? 0 : DISK_BLOCK_BYTES;
	inode->data.file_ext = (sqfs_inode_file_ext_t){
		.blocks_start = data->start,
		.file_size = data->size,
		.sparse = hole_bytes,
		.nlink = node->link_count,
		.fragment_idx = data->fragment == NO_FRAGMENT
					? NO_FRAGMENT
					: disk->fragments[data->fragment].table_index,
		.fragment_offset = data->fragment_offset,
		.xattr_idx = xattrs,
	};
	return inode;
}

/* Always the extended kind, which has room for a link count and attributes. */
static sqfs_inode_generic_t *make_leaf_inode(const struct disk *disk, const struct node *node,
					     uint32_t xattrs)
{
	uint32_t links = node->link_count;
	uint16_t mode = node->attributes.mode;
	sqfs_inode_generic_t *inode;

	if (S_ISREG(mode))
		return make_file_inode(disk, node, xattrs);
	if (S_ISLNK(mode)) {
		inode = new_inode(SQFS_INODE_EXT_SLINK, node->target, strlen(node->target));
		inode->data.slink_ext =
			(sqfs_inode_slink_ext_t){links, inode->payload_bytes_used, xattrs};
	} else if (S_ISFIFO(mode)) {
		inode = new_inode(SQFS_INODE_EXT_FIFO, "", 0);
		inode->data.ipc_ext = (sqfs_inode_ipc_ext_t){links, xattrs};
	} else {
		inode = new_inode(S_ISBLK(mode) ? SQFS_INODE_EXT_BDEV : SQFS_INODE_EXT_CDEV, "", 0);
		inode->data.dev_ext = (sqfs_inode_dev_ext_t){links, node->device, xattrs};
	}
	return inode;
}

/* libsquashfs gives out one index more than the superblock can count. */
static int index_id(const struct writer *writer, uint32_t id, uint16_t *index)
{
	int status = sqfs_id_table_id_to_index(writer->disk->ids, id, index);

	return !status && *index == UINT16_MAX ? SQFS_ERROR_OVERFLOW : status;
}

static int write_inode(const struct writer *writer, struct node *node, sqfs_inode_generic_t *inode)
{
	sqfs_u64 block;
	sqfs_u32 offset;

	inode->base.mode = node->attributes.mode;
	inode->base.mod_time = node->attributes.mtime;
	inode->base.inode_number = node->inode_number;
	sqfs_meta_writer_get_position(writer->inodes, &block, &offset);
	node->inode_reference = block << 16 | offset;
	node->is_written = true;

	int status = index_id(writer, node->attributes.uid, &inode->base.uid_idx);

	if (!status)
		status = index_id(writer, node->attributes.gid, &inode->base.gid_idx);
	return status ? status : sqfs_meta_writer_write_inode(writer->inodes, inode);
}

static int write_listing(const struct writer *writer, struct dentry **children,
			 uint32_t *link_count)
{
	int status = sqfs_dir_writer_begin(writer->folders, 0);

	for (*link_count = 2; *children && !status; children++) {
		const struct node *node = (*children)->node;

		*link_count += S_ISDIR(node->attributes.mode);
		status = sqfs_dir_writer_add_entry(writer->folders, (*children)->name,
						   node->inode_number, node->inode_reference,
						   node->attributes.mode);
	}
	return status ? status : sqfs_dir_writer_end(writer->folders);
}

static int write_entry(const struct writer *writer, const struct dentry *entry);

/* A listing says where its children's inodes are, so those come first. */
static int write_folder(const struct writer *writer, const struct dentry *folder, uint32_t xattrs)
{
	scoped_memory struct dentry **children = tree_list(folder);
	struct node *node = folder->node;
	uint32_t link_count;
	int status = 0;

	for (struct dentry **child = children; *child && !status; child++)
		status = write_entry(writer, *child);
	if (!status)
		status = write_listing(writer, children, &link_count);
	if (status)
		return status;

	uint32_t parent =
		folder->parent ? folder->parent->node->inode_number : node->inode_number + 1;
	scoped_memory sqfs_inode_generic_t *inode =
		sqfs_dir_writer_create_inode(writer->folders, 0, xattrs, parent);

	if (!inode)
		return SQFS_ERROR_ALLOC;
	if (inode->base.type == SQFS_INODE_DIR)
		inode->data.dir.nlink = link_count;
	else
		inode->data.dir_ext.nlink = link_count;
	return write_inode(writer, node, inode);
}

static int write_entry(const struct writer *writer, const struct dentry *entry)
{
	uint32_t xattrs;

	if (entry->node->is_written)
		return 0;

	int status = xattrs_write(entry->node->attributes.xattrs, writer->disk->xattrs, &xattrs);

	if (status)
		return status;
	if (S_ISDIR(entry->node->attributes.mode))
		return write_folder(writer, entry, xattrs);

	scoped_memory sqfs_inode_generic_t *inode =
		make_leaf_inode(writer->disk, entry->node, xattrs);

	return write_inode(writer, entry->node, inode);
}

int inodes_write(struct disk *disk, struct tree *tree, struct error *error)
{
	sqfs_meta_writer_t *listings = sqfs_meta_writer_create(&disk->file, disk->compressor,
							       SQFS_META_WRITER_KEEP_IN_MEMORY);
	struct writer writer = {disk, sqfs_meta_writer_create(&disk->file, disk->compressor, 0),
				sqfs_dir_writer_create(listings, 0)};

	if (!listings || !writer.inodes || !writer.folders)
		abort();
	number_inodes(&tree->root, &disk->super.inode_count);
	disk->super.inode_table_start = disk->size;

	int status = write_entry(&writer, &tree->root);

	if (!status)
		status = sqfs_meta_writer_flush(writer.inodes);
	if (!status)
		status = sqfs_meta_writer_flush(listings);
	disk->super.root_inode_ref = tree->root.node->inode_reference;
	disk->super.directory_table_start = disk->size;
	if (!status)
		status = sqfs_meta_write_write_to_file(listings);
	sqfs_destroy(writer.folders);
	sqfs_destroy(writer.inodes);
	sqfs_destroy(listings);
	if (status == SQFS_ERROR_OVERFLOW)
		return error_set(error, E2BIG, "its files have over %d user and group ids",
				 UINT16_MAX);
	return disk_check(disk, status, error);
}
