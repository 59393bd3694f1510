/*
 * A SquashFS file in the making: first every file's contents, then the inodes, then the tables.
 *
 * Contents are laid out here and not by libsquashfs's block processor, which needs threads, keeps
 * a record of every block to search for duplicates, and has to be fed each byte of a hole.
 */
#ifndef ALCOVE_IMAGE_FLATTEN_DISK_H
#define ALCOVE_IMAGE_FLATTEN_DISK_H

#include <sqfs/io.h>
#include <sqfs/super.h>
#include <stdbool.h>

#include "base/units.h"
#include "image/flatten/xattrs.h"

/* A zone decompresses a whole block to read one page of it. */
#define DISK_BLOCK_BYTES (64 * KIB)
#define NO_FRAGMENT UINT32_MAX

/* A file smaller than a block shares a fragment with others. Any other has only blocks. */
struct file_data {
	uint64_t size;
	uint64_t start;
	uint32_t fragment;
	uint32_t fragment_offset;
	uint32_t block_count;
	uint32_t block_sizes[]; /* as stored; 0 for a hole */
};

/* Where a removed file lay in a fragment. */
struct remnant {
	struct remnant *next;
	uint32_t offset;
	uint32_t length;
};

struct fragment {
	struct remnant *remnants;
	uint64_t start;
	uint32_t stored_size;
	uint32_t file_count;  /* of those still in the tree */
	uint32_t table_index; /* once disk_end_data has left out the unused ones */
};

struct disk {
	sqfs_file_t file;
	int fd;
	int write_errno;
	uint64_t size;
	uint64_t flushed_size;
	sqfs_super_t super;
	sqfs_compressor_t *compressor;
	sqfs_compressor_t *decompressor;
	sqfs_frag_table_t *fragment_table;
	sqfs_id_table_t *ids;
	sqfs_xattr_writer_t *xattrs;
	struct xattr_pool waiting_xattrs;

	uint64_t content_bytes; /* of all files so far */
	struct file_data *current;
	uint64_t position; /* in the current file */
	struct fragment *fragments;
	uint32_t fragment_count;
	size_t fragment_bytes; /* in the last, which is not written yet; 0 if it is */
	uint8_t block[DISK_BLOCK_BYTES];
	uint8_t fragment[DISK_BLOCK_BYTES];
	uint8_t compressed[DISK_BLOCK_BYTES];
};

/* The disk starts zeroed. */
int disk_begin(struct disk *disk, int fd, struct error *error);

/* Writes come in the order of their offsets. What they leave out reads as zeros. */
struct file_data *disk_begin_file(struct disk *disk, uint64_t size, struct error *error);
int disk_write_file(struct disk *disk, uint64_t offset, const void *data, size_t length,
		    struct error *error);
int disk_end_file(struct disk *disk, struct error *error);

/* Frees a file that a later layer removed. Once disk_end_data succeeds, its bytes are gone. */
void disk_discard(struct disk *disk, struct file_data *data);

int disk_end_data(struct disk *disk, struct error *error);
int disk_finish(struct disk *disk, struct error *error);

/* Whether a finished disk was made by an earlier revision, which left removed files' bytes in it.
 */
bool disk_is_outdated(int fd);

/* Turns a libsquashfs status into an error. */
int disk_check(const struct disk *disk, int status, struct error *error);

#endif
