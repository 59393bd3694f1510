#include "image/flatten/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <sqfs/block.h>
#include <sqfs/compressor.h>
#include <sqfs/error.h>
#include <sqfs/frag_table.h>
#include <sqfs/id_table.h>
#include <sqfs/xattr_writer.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/memory.h"
#include "image/limits.h"
#include "image/store.h"

#define STORED_UNCOMPRESSED (1U << 24)
#define DEVICE_BLOCK_BYTES 4096
#define FLUSH_BYTES (8 * MIB)
/* It stands in the superblock as the time of making, which nothing else reads. */
#define REVISION 1

static const uint8_t zeros[DISK_BLOCK_BYTES];
static typeof(((sqfs_compressor_t *)NULL)->do_block) compress_lz4;

static int write_at(sqfs_file_t *file, sqfs_u64 offset, const void *data, size_t length)
{
	struct disk *disk = (struct disk *)file;

	for (size_t done = 0; done < length;) {
		ssize_t count = pwrite(disk->fd, (const char *)data + done, length - done,
				       (off_t)(offset + done));

		if (count < 0) {
			disk->write_errno = errno;
			return SQFS_ERROR_IO;
		}
		done += (size_t)count;
	}
	disk->size = MAX(disk->size, offset + length);
	/* Writing back as it goes leaves little for the final fsync to wait for. */
	if (disk->size - disk->flushed_size >= 2 * FLUSH_BYTES) {
		sync_file_range(disk->fd, (off_t)disk->flushed_size, FLUSH_BYTES,
				SYNC_FILE_RANGE_WRITE);
		disk->flushed_size += FLUSH_BYTES;
	}
	return 0;
}

static sqfs_u64 get_size(const sqfs_file_t *file)
{
	return ((const struct disk *)file)->size;
}

int disk_check(const struct disk *disk, int status, struct error *error)
{
	if (status >= 0)
		return 0;
	if (status == SQFS_ERROR_ALLOC)
		abort();
	if (!disk->write_errno)
		return error_set(error, EINVAL, "SquashFS cannot hold it (error %d)", status);
	errno = disk->write_errno;
	return store_write_error(error);
}

/* libsquashfs's LZ4 lets a block grow, which readers take for damage. 0 stores it as it is. */
static sqfs_s32 compress_or_keep(sqfs_compressor_t *compressor, const sqfs_u8 *data,
				 sqfs_u32 length, sqfs_u8 *output, sqfs_u32 capacity)
{
	return compress_lz4(compressor, data, length, output, MIN(capacity, length - 1));
}

int disk_begin(struct disk *disk, int fd, struct error *error)
{
	sqfs_compressor_config_t config;

	disk->file = (sqfs_file_t){.write_at = write_at, .get_size = get_size};
	disk->fd = fd;
	disk->fragment_table = sqfs_frag_table_create(0);
	disk->ids = sqfs_id_table_create(0);
	disk->xattrs = sqfs_xattr_writer_create(0);
	if (!disk->fragment_table || !disk->ids || !disk->xattrs)
		abort();
	sqfs_compressor_config_init(&config, SQFS_COMP_LZ4, DISK_BLOCK_BYTES, 0);
	sqfs_super_init(&disk->super, DISK_BLOCK_BYTES, REVISION, SQFS_COMP_LZ4);
	disk->super.flags |= SQFS_FLAG_COMPRESSOR_OPTIONS;
	if (disk_check(disk, sqfs_compressor_create(&config, &disk->compressor), error) ||
	    disk_check(disk, sqfs_super_write(&disk->super, &disk->file), error))
		return -1;
	config.flags |= SQFS_COMP_FLAG_UNCOMPRESS;
	if (disk_check(disk, sqfs_compressor_create(&config, &disk->decompressor), error))
		return -1;
	compress_lz4 = disk->compressor->do_block;
	disk->compressor->do_block = compress_or_keep;
	return disk_check(disk, disk->compressor->write_options(disk->compressor, &disk->file),
			  error);
}

/* Returns the bytes to store, or NULL. */
static const uint8_t *pack_block(struct disk *disk, const uint8_t *data, size_t length,
				 uint32_t *stored_size, struct error *error)
{
	int shrunk = disk->compressor->do_block(disk->compressor, data, length, disk->compressed,
						sizeof(disk->compressed));

	if (disk_check(disk, shrunk, error))
		return NULL;
	*stored_size = shrunk ? (uint32_t)shrunk : (uint32_t)length | STORED_UNCOMPRESSED;
	return shrunk ? disk->compressed : data;
}

static int store_block(struct disk *disk, uint64_t start, const uint8_t *packed,
		       uint32_t stored_size, struct error *error)
{
	return disk_check(
		disk, write_at(&disk->file, start, packed, SQFS_ON_DISK_BLOCK_SIZE(stored_size)),
		error);
}

static int append_block(struct disk *disk, const uint8_t *data, size_t length,
			uint32_t *stored_size, struct error *error)
{
	const uint8_t *packed = pack_block(disk, data, length, stored_size, error);

	return packed ? store_block(disk, disk->size, packed, *stored_size, error) : -1;
}

static int end_fragment(struct disk *disk, struct error *error)
{
	size_t length = disk->fragment_bytes;

	if (!length)
		return 0;

	struct fragment *last = &disk->fragments[disk->fragment_count - 1];

	last->start = disk->size;
	disk->fragment_bytes = 0;
	return append_block(disk, disk->fragment, length, &last->stored_size, error);
}

static int add_to_fragment(struct disk *disk, struct file_data *data, struct error *error)
{
	if (disk->fragment_bytes + data->size > DISK_BLOCK_BYTES && end_fragment(disk, error))
		return -1;
	if (!disk->fragment_bytes) {
		if (powerof2(disk->fragment_count))
			disk->fragments =
				memory_resize(disk->fragments, (2 * disk->fragment_count + 1) *
								       sizeof(struct fragment));
		disk->fragments[disk->fragment_count++] = (struct fragment){0};
	}
	data->fragment = disk->fragment_count - 1;
	data->fragment_offset = (uint32_t)disk->fragment_bytes;
	disk->fragments[data->fragment].file_count++;
	memcpy(disk->fragment + disk->fragment_bytes, disk->block, data->size);
	disk->fragment_bytes += data->size;
	return 0;
}

struct file_data *disk_begin_file(struct disk *disk, uint64_t size, struct error *error)
{
	if (size > MAX_IMAGE_BYTES - disk->content_bytes) {
		error_set(error, EFBIG, "the image's files are larger than the limit of %s",
			  units_format_size(MAX_IMAGE_BYTES).text);
		return NULL;
	}

	size_t block_count = size < DISK_BLOCK_BYTES ? 0 : howmany(size, DISK_BLOCK_BYTES);
	struct file_data *data = memory_zeroed(sizeof(*data) + block_count * sizeof(uint32_t));

	data->size = size;
	data->start = block_count ? disk->size : 0;
	data->fragment = NO_FRAGMENT;
	data->block_count = (uint32_t)block_count;
	disk->content_bytes += size;
	disk->position = 0;
	disk->current = data;
	return data;
}

/* The block ends at the position. */
static int end_block(struct disk *disk, size_t length, struct error *error)
{
	size_t index = (disk->position - 1) / DISK_BLOCK_BYTES;

	if (!memcmp(disk->block, zeros, length))
		return 0;
	return append_block(disk, disk->block, length, &disk->current->block_sizes[index], error);
}

/* NULL data stands for zeros. */
static int extend_file(struct disk *disk, const uint8_t *data, uint64_t length, struct error *error)
{
	for (uint64_t done = 0; done < length;) {
		size_t used = disk->position % DISK_BLOCK_BYTES;
		size_t count = MIN(DISK_BLOCK_BYTES - used, length - done);
		const uint8_t *source = data ? data + done : zeros;

		done += count;
		disk->position += count;
		if (!data && count == DISK_BLOCK_BYTES)
			continue;
		memcpy(disk->block + used, source, count);
		if (used + count == DISK_BLOCK_BYTES && end_block(disk, DISK_BLOCK_BYTES, error))
			return -1;
	}
	return 0;
}

int disk_write_file(struct disk *disk, uint64_t offset, const void *data, size_t length,
		    struct error *error)
{
	if (offset < disk->position || offset > disk->current->size ||
	    length > disk->current->size - offset)
		return error_set(error, EBADMSG, "its map of holes is damaged");
	if (extend_file(disk, NULL, offset - disk->position, error))
		return -1;
	return extend_file(disk, data, length, error);
}

int disk_end_file(struct disk *disk, struct error *error)
{
	struct file_data *data = disk->current;
	size_t tail_bytes = data->size % DISK_BLOCK_BYTES;

	if (extend_file(disk, NULL, data->size - disk->position, error))
		return -1;
	if (!tail_bytes)
		return 0;
	if (data->block_count)
		return end_block(disk, tail_bytes, error);
	return add_to_fragment(disk, data, error);
}

/* A failure is left in write_errno. */
static void erase(struct disk *disk, uint64_t start, uint64_t length)
{
	if (!length || !fallocate(disk->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
				  (off_t)start, (off_t)length))
		return;
	for (uint64_t done = 0; done < length && !disk->write_errno; done += sizeof(zeros))
		write_at(&disk->file, start + done, zeros, MIN(length - done, sizeof(zeros)));
}

void disk_discard(struct disk *disk, struct file_data *data)
{
	uint64_t length = 0;

	for (uint32_t i = 0; i < data->block_count; i++)
		length += SQFS_ON_DISK_BLOCK_SIZE(data->block_sizes[i]);
	erase(disk, data->start, length);
	if (data->fragment != NO_FRAGMENT) {
		struct fragment *fragment = &disk->fragments[data->fragment];
		struct remnant *remnant = memory_zeroed(sizeof(*remnant));

		*remnant = (struct remnant){fragment->remnants, data->fragment_offset,
					    (uint32_t)data->size};
		fragment->remnants = remnant;
		fragment->file_count--;
	}
	free(data);
}

/* Into disk->fragment. Returns its length. */
static int read_fragment(struct disk *disk, const struct fragment *fragment, struct error *error)
{
	uint32_t stored_bytes = SQFS_ON_DISK_BLOCK_SIZE(fragment->stored_size);
	bool is_plain = fragment->stored_size & STORED_UNCOMPRESSED;

	if (pread(disk->fd, is_plain ? disk->fragment : disk->compressed, stored_bytes,
		  (off_t)fragment->start) != stored_bytes)
		return error_set(error, EIO, "cannot read back from the image store");
	if (is_plain)
		return (int)stored_bytes;

	int length =
		disk->decompressor->do_block(disk->decompressor, disk->compressed, stored_bytes,
					     disk->fragment, sizeof(disk->fragment));

	return disk_check(disk, length, error) ? -1 : length;
}

/* Zeros take the removed files' places, so that the others keep their offsets. */
static int scrub_fragment(struct disk *disk, struct fragment *fragment, struct error *error)
{
	uint32_t old_bytes = SQFS_ON_DISK_BLOCK_SIZE(fragment->stored_size);
	int length = read_fragment(disk, fragment, error);

	if (length < 0)
		return -1;
	for (const struct remnant *each = fragment->remnants; each; each = each->next)
		memset(disk->fragment + each->offset, 0, each->length);

	const uint8_t *packed =
		pack_block(disk, disk->fragment, (size_t)length, &fragment->stored_size, error);

	if (!packed)
		return -1;
	erase(disk, fragment->start, old_bytes);
	/* A file that stays may have been compressed against one that went. */
	if (SQFS_ON_DISK_BLOCK_SIZE(fragment->stored_size) > old_bytes)
		fragment->start = disk->size;
	return store_block(disk, fragment->start, packed, fragment->stored_size, error);
}

static int settle_fragment(struct disk *disk, struct fragment *fragment, struct error *error)
{
	if (!fragment->file_count) {
		erase(disk, fragment->start, SQFS_ON_DISK_BLOCK_SIZE(fragment->stored_size));
		return 0;
	}
	if (fragment->remnants && scrub_fragment(disk, fragment, error))
		return -1;
	return disk_check(disk,
			  sqfs_frag_table_append(disk->fragment_table, fragment->start,
						 fragment->stored_size, &fragment->table_index),
			  error);
}

int disk_end_data(struct disk *disk, struct error *error)
{
	if (end_fragment(disk, error))
		return -1;
	for (uint32_t i = 0; i < disk->fragment_count; i++)
		if (settle_fragment(disk, &disk->fragments[i], error))
			return -1;
	return disk_check(disk, disk->write_errno ? SQFS_ERROR_IO : 0, error);
}

bool disk_is_outdated(int fd)
{
	sqfs_super_t super;

	return pread(fd, &super, sizeof(super), 0) == sizeof(super) &&
	       super.modification_time < REVISION;
}

int disk_finish(struct disk *disk, struct error *error)
{
	sqfs_super_t *super = &disk->super;
	sqfs_file_t *file = &disk->file;
	int status = sqfs_frag_table_write(disk->fragment_table, file, super, disk->compressor);

	if (!status)
		status = sqfs_id_table_write(disk->ids, file, super, disk->compressor);
	if (!status)
		status = sqfs_xattr_writer_flush(disk->xattrs, file, super, disk->compressor);
	super->bytes_used = disk->size;
	if (!status)
		status = sqfs_super_write(super, file);
	if (!status)
		status = write_at(file, disk->size, zeros, -disk->size % DEVICE_BLOCK_BYTES);
	return disk_check(disk, status, error);
}
