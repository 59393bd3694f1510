/* A worker wrote the disk, so it is trusted no more than the layers were. */
#include "image/export/squash.h"

#include <sqfs/block.h>
#include <sqfs/compressor.h>
#include <sqfs/data_reader.h>
#include <sqfs/dir.h>
#include <sqfs/dir_reader.h>
#include <sqfs/error.h>
#include <sqfs/id_table.h>
#include <sqfs/inode.h>
#include <sqfs/xattr.h>
#include <sqfs/xattr_reader.h>
#include <string.h>
#include <sys/param.h>

#include "base/array.h"
#include "base/hard_links.h"
#include "base/memory.h"
#include "base/scope.h"
#include "image/flatten/disk.h"
#include "image/limits.h"
#include "image/worker.h"
#include "protocol/tar_writer.h"

#define NO_XATTRS UINT32_MAX
#define WHITEOUT_PREFIX ".wh."

/* The functions that take a reader return a libsquashfs status. */
struct reader {
	sqfs_file_t file;
	int disk;
	FILE *output;
	sqfs_super_t super;
	sqfs_compressor_t *decompressor;
	sqfs_id_table_t *ids;
	sqfs_dir_reader_t *folders;
	sqfs_data_reader_t *fragments;
	sqfs_xattr_reader_t *xattrs;
	struct hard_links links;
	uint8_t stored[DISK_BLOCK_BYTES], block[DISK_BLOCK_BYTES];
};

struct child {
	sqfs_dir_entry_t *entry;
	sqfs_inode_generic_t *inode;
};

static int read_at(sqfs_file_t *file, sqfs_u64 offset, void *data, size_t length)
{
	int disk = ((const struct reader *)file)->disk;

	return pread(disk, data, length, (off_t)offset) == (ssize_t)length ? 0 : SQFS_ERROR_IO;
}

static sqfs_u64 get_size(const sqfs_file_t *file)
{
	return ((const struct reader *)file)->super.bytes_used;
}

static int open_disk(struct reader *reader)
{
	const sqfs_super_t *super = &reader->super;
	sqfs_file_t *file = &reader->file;
	sqfs_compressor_config_t config;

	*file = (sqfs_file_t){.read_at = read_at, .get_size = get_size};
	sqfs_compressor_config_init(&config, SQFS_COMP_LZ4, DISK_BLOCK_BYTES,
				    SQFS_COMP_FLAG_UNCOMPRESS);

	int status = sqfs_super_read(&reader->super, file)
			     ?: sqfs_compressor_create(&config, &reader->decompressor);

	if (status || super->block_size != DISK_BLOCK_BYTES)
		return status ?: SQFS_ERROR_SUPER_BLOCK_SIZE;
	reader->ids = sqfs_id_table_create(0);
	reader->xattrs = sqfs_xattr_reader_create(0);
	reader->folders = sqfs_dir_reader_create(super, reader->decompressor, file, 0);
	reader->fragments =
		sqfs_data_reader_create(file, DISK_BLOCK_BYTES, reader->decompressor, 0);
	if (!reader->ids || !reader->xattrs || !reader->folders || !reader->fragments)
		abort();
	status = sqfs_id_table_read(reader->ids, file, super, reader->decompressor);
	status =
		status ?: sqfs_xattr_reader_load(reader->xattrs, super, file, reader->decompressor);
	return status ?: sqfs_data_reader_load_fragment_table(reader->fragments, super);
}

static int read_xattrs(const struct reader *reader, const sqfs_inode_generic_t *inode,
		       struct xattr_list *list)
{
	sqfs_u32 index = NO_XATTRS;
	sqfs_xattr_id_t set = {0};
	int status = sqfs_inode_get_xattr_index(inode, &index);

	if (!status && index != NO_XATTRS)
		status = sqfs_xattr_reader_get_desc(reader->xattrs, index, &set);
	/* A disk with no table gives an empty set, in which libsquashfs would crash seeking. */
	if (!status && set.count)
		status = sqfs_xattr_reader_seek_kv(reader->xattrs, &set);
	for (uint32_t i = 0; i < set.count && !status; i++) {
		scoped_memory sqfs_xattr_entry_t *key = NULL;
		scoped_memory sqfs_xattr_value_t *value = NULL;

		status = sqfs_xattr_reader_read_key(reader->xattrs, &key)
				 ?: sqfs_xattr_reader_read_value(reader->xattrs, key, &value);
		if (!status)
			xattr_list_add(list, &(struct xattr){(const char *)key->key, value->value,
							     value->size});
	}
	return status;
}

/* All but folders have the extended kind of inode. Linux's device numbers have the same layout. */
static int describe(const struct reader *reader, const sqfs_inode_generic_t *inode,
		    struct stat *file)
{
	*file = (struct stat){.st_ino = inode->base.inode_number,
			      .st_mode = inode->base.mode,
			      .st_mtime = inode->base.mod_time};
	switch (inode->base.type) {
	case SQFS_INODE_EXT_FILE:
		file->st_nlink = inode->data.file_ext.nlink;
		file->st_size = (off_t)inode->data.file_ext.file_size;
		break;
	case SQFS_INODE_EXT_SLINK:
		file->st_nlink = inode->data.slink_ext.nlink;
		break;
	case SQFS_INODE_EXT_BDEV:
	case SQFS_INODE_EXT_CDEV:
		file->st_nlink = inode->data.dev_ext.nlink;
		file->st_rdev = inode->data.dev_ext.devno;
		break;
	case SQFS_INODE_EXT_FIFO:
		file->st_nlink = inode->data.ipc_ext.nlink;
		break;
	case SQFS_INODE_DIR:
	case SQFS_INODE_EXT_DIR:
		break;
	default:
		return SQFS_ERROR_UNSUPPORTED;
	}
	return sqfs_id_table_index_to_id(reader->ids, inode->base.uid_idx, &file->st_uid)
		       ?: sqfs_id_table_index_to_id(reader->ids, inode->base.gid_idx,
						    &file->st_gid);
}

/* libsquashfs would add up the sizes of all earlier blocks for each one. */
static int read_block(struct reader *reader, uint64_t start, uint32_t stored_size, size_t length)
{
	uint32_t stored_bytes = SQFS_ON_DISK_BLOCK_SIZE(stored_size);

	if (!stored_bytes) {
		memset(reader->block, 0, length);
		return 0;
	}
	if (!SQFS_IS_BLOCK_COMPRESSED(stored_size))
		return read_at(&reader->file, start, reader->block, length);
	if (stored_bytes > sizeof(reader->stored) ||
	    read_at(&reader->file, start, reader->stored, stored_bytes) ||
	    reader->decompressor->do_block(reader->decompressor, reader->stored, stored_bytes,
					   reader->block, sizeof(reader->block)) != (int)length)
		return SQFS_ERROR_CORRUPTED;
	return 0;
}

static int write_contents(struct reader *reader, const sqfs_inode_generic_t *inode)
{
	uint64_t start = inode->data.file_ext.blocks_start, left = inode->data.file_ext.file_size;
	scoped_memory sqfs_u8 *tail = NULL;
	size_t length;

	for (size_t i = 0; i < sqfs_inode_get_file_block_count(inode); i++, left -= length) {
		length = MIN(left, DISK_BLOCK_BYTES);

		int status = read_block(reader, start, inode->extra[i], length);

		if (status)
			return status;
		(void)fwrite(reader->block, 1, length, reader->output);
		start += SQFS_ON_DISK_BLOCK_SIZE(inode->extra[i]);
	}
	if (left) {
		if (sqfs_data_reader_get_fragment(reader->fragments, inode, &length, &tail) ||
		    length != left)
			return SQFS_ERROR_CORRUPTED;
		(void)fwrite(tail, 1, length, reader->output);
	}
	tar_write_padding(reader->output, inode->data.file_ext.file_size);
	return 0;
}

static int write_entry(struct reader *reader, const char *path, const sqfs_inode_generic_t *inode)
{
	scoped_xattr_list struct xattr_list xattrs = {0};
	scoped_memory char *target = NULL;
	struct tar_entry entry = {.path = path};
	int status = describe(reader, inode, &entry.status) ?: read_xattrs(reader, inode, &xattrs);

	if (status)
		return status;

	const struct linked_file *linked = hard_links_meet(&reader->links, &entry.status, path);

	if (linked && linked->meetings > 1)
		entry.first_path = linked->first_path;
	if (inode->base.type == SQFS_INODE_EXT_SLINK)
		entry.target = target = memory_printf("%.*s", (int)inode->payload_bytes_used,
						      (const char *)inode->extra);
	entry.xattrs = xattrs;
	tar_write_header(reader->output, &entry);
	return inode->base.type == SQFS_INODE_EXT_FILE && !entry.first_path
		       ? write_contents(reader, inode)
		       : 0;
}

/* The reader has one position, so a folder is listed whole before any in it is entered. */
static int list_folder(const struct reader *reader, const sqfs_inode_generic_t *inode,
		       struct child **children, size_t *count)
{
	int status = sqfs_dir_reader_open_dir(reader->folders, inode, 0);

	while (!status) {
		struct child child = {0};

		status = sqfs_dir_reader_read(reader->folders, &child.entry)
				 ?: sqfs_dir_reader_get_inode(reader->folders, &child.inode);
		if (status) {
			free(child.entry);
			break;
		}
		if (powerof2(*count))
			*children = memory_resize(*children, (2 * *count + 1) * sizeof(child));
		(*children)[(*count)++] = child;
	}
	return MIN(status, 0);
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_FOLDER_DEPTH */
static int write_tree(struct reader *reader, const char *path, const sqfs_inode_generic_t *inode,
		      int depth)
{
	scoped_memory struct child *children = NULL;
	size_t count = 0;
	/* A folder can have got such a name as a missing parent, and only in that way keeps it. */
	bool is_implied = !strncmp(basename(path), WHITEOUT_PREFIX, strlen(WHITEOUT_PREFIX));
	int status = is_implied ? 0 : write_entry(reader, path, inode);

	if (!status && S_ISDIR(inode->base.mode))
		status = depth > MAX_FOLDER_DEPTH ? SQFS_ERROR_LINK_LOOP
						  : list_folder(reader, inode, &children, &count);
	for (size_t i = 0; i < count; i++) {
		const sqfs_dir_entry_t *entry = children[i].entry;
		scoped_memory char *inner =
			memory_printf("%s%s%.*s", depth ? path : "", depth ? "/" : "",
				      entry->size + 1, (const char *)entry->name);

		status = status ?: write_tree(reader, inner, children[i].inode, depth + 1);
		free(children[i].entry);
		free(children[i].inode);
	}
	return status;
}

static void free_reader(struct reader *reader)
{
	hard_links_free(&reader->links);
	sqfs_destroy(reader->xattrs);
	sqfs_destroy(reader->fragments);
	sqfs_destroy(reader->folders);
	sqfs_destroy(reader->ids);
	sqfs_destroy(reader->decompressor);
	free(reader);
}

int squash_write_layer(int disk, FILE *output, struct error *error)
{
	struct reader *reader = memory_zeroed(sizeof(*reader));
	scoped_memory sqfs_inode_generic_t *root = NULL;

	reader->disk = disk;
	reader->output = output;

	int status = open_disk(reader) ?: sqfs_dir_reader_get_root_inode(reader->folders, &root);

	status = status ?: write_tree(reader, ".", root, 0);
	free_reader(reader);
	if (status == SQFS_ERROR_ALLOC)
		return error_set(error, ENOMEM, "its disk needs more memory than a worker has");
	if (status)
		return error_set(error, EBADMSG,
				 "its disk is damaged (error %d); remove it and add it again",
				 status);
	return tar_write_end(output) ? error_from_errno(error, "cannot pass the layer on") : 0;
}

int squash_job(struct error *error)
{
	static char buffer[4 * DISK_BLOCK_BYTES];

	(void)setvbuf(stdout, buffer, _IOFBF, sizeof(buffer));

	int result = squash_write_layer(WORKER_INPUT, stdout, error);

	/* As any worker that runs out of memory does. */
	if (result && error->code == ENOMEM)
		abort();
	return result;
}
