#include "protocol/disk_layers.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "base/memory.h"
#include "base/scope.h"

#define MAP_PAGE_BYTES 4096
#define BLOCKS_PER_MAP_PAGE (8 * MAP_PAGE_BYTES)

static uint64_t map_offset(uint64_t disk_bytes)
{
	return roundup(disk_bytes, MAP_PAGE_BYTES);
}

static size_t map_pages(uint64_t disk_bytes)
{
	return howmany(howmany(disk_bytes, DISK_BLOCK_BYTES), BLOCKS_PER_MAP_PAGE);
}

uint64_t disk_layer_bytes(uint64_t disk_bytes)
{
	return map_offset(disk_bytes) + map_pages(disk_bytes) * MAP_PAGE_BYTES;
}

/* Privately, so that no bit reaches the file ahead of its block. */
static int map_layer(struct disk_layers *layers, int fd, struct error *error)
{
	if (lseek(fd, 0, SEEK_END) != (off_t)disk_layer_bytes(layers->bytes))
		return error_set(error, EIO, "a layer of the zone's disk has the wrong size");

	void *map = mmap(NULL, map_pages(layers->bytes) * MAP_PAGE_BYTES, PROT_READ | PROT_WRITE,
			 MAP_PRIVATE, fd, (off_t)map_offset(layers->bytes));

	if (map == MAP_FAILED)
		return error_from_errno(error, "cannot map a layer of the zone's disk");
	layers->fds[layers->count] = fd;
	layers->maps[layers->count++] = map;
	return 0;
}

int disk_layers_map(struct disk_layers *layers, const int *fds, size_t count, struct error *error)
{
	off_t bytes = lseek(fds[0], 0, SEEK_END);

	if (bytes < 0)
		return error_from_errno(error, "cannot measure a disk");
	*layers = (struct disk_layers){(uint64_t)bytes, 1, .fds = {fds[0]}};
	while (layers->count < count) {
		if (!map_layer(layers, fds[layers->count], error))
			continue;
		disk_layers_unmap(layers);
		return -1;
	}
	if (count > 1)
		layers->is_page_dirty = memory_zeroed(map_pages(layers->bytes));
	return 0;
}

void disk_layers_unmap(struct disk_layers *layers)
{
	for (size_t i = 1; i < layers->count; i++)
		munmap(layers->maps[i], map_pages(layers->bytes) * MAP_PAGE_BYTES);
	free(layers->is_page_dirty);
	*layers = (struct disk_layers){0};
}

static bool holds(const struct disk_layers *layers, size_t layer, uint64_t block)
{
	return !layer || isset(layers->maps[layer], block);
}

static size_t owner_of(const struct disk_layers *layers, uint64_t block)
{
	size_t layer = layers->count - 1;

	while (!holds(layers, layer, block))
		layer--;
	return layer;
}

size_t disk_layers_find(const struct disk_layers *layers, uint64_t offset, size_t *bytes)
{
	uint64_t block = offset / DISK_BLOCK_BYTES;
	size_t layer = owner_of(layers, block);

	while (layers->count > 1 && ++block * DISK_BLOCK_BYTES < offset + *bytes)
		if (owner_of(layers, block) != layer)
			*bytes = block * DISK_BLOCK_BYTES - offset;
	return layer;
}

static void mark(struct disk_layers *layers, uint64_t block)
{
	if (holds(layers, layers->count - 1, block))
		return;
	setbit(layers->maps[layers->count - 1], block);
	layers->is_page_dirty[block / BLOCKS_PER_MAP_PAGE] = true;
}

static int write_whole(int fd, const void *bytes, size_t length, uint64_t offset)
{
	ssize_t written = pwrite(fd, bytes, length, (off_t)offset);

	errno = written < 0 ? errno : ENOSPC;
	return written == (ssize_t)length ? 0 : -1;
}

static int bring_up(struct disk_layers *layers, uint64_t edge)
{
	uint64_t block = edge / DISK_BLOCK_BYTES, start = block * DISK_BLOCK_BYTES;
	char bytes[DISK_BLOCK_BYTES];

	if (edge == start || holds(layers, layers->count - 1, block))
		return 0;

	ssize_t length =
		pread(layers->fds[owner_of(layers, block)], bytes, sizeof(bytes), (off_t)start);

	if (length < 0 || write_whole(disk_layers_top(layers), bytes, (size_t)length, start))
		return -1;
	mark(layers, block);
	return 0;
}

int disk_layers_prepare(struct disk_layers *layers, uint64_t offset, size_t bytes)
{
	return bytes && (bring_up(layers, offset) || bring_up(layers, offset + bytes)) ? -1 : 0;
}

void disk_layers_note(struct disk_layers *layers, uint64_t offset, uint64_t bytes)
{
	for (uint64_t block = howmany(offset, DISK_BLOCK_BYTES);
	     layers->count > 1 && block < (offset + bytes) / DISK_BLOCK_BYTES; block++)
		mark(layers, block);
}

/* Linux reports lost writes once, and the map must never come to name those blocks. */
static int sync_top(struct disk_layers *layers)
{
	if (!fdatasync(disk_layers_top(layers)))
		return 0;
	layers->has_lost_writes = layers->count > 1;
	errno = EIO;
	return -1;
}

int disk_layers_flush(struct disk_layers *layers, bool is_durable)
{
	int top = disk_layers_top(layers);
	size_t pages = layers->count > 1 ? map_pages(layers->bytes) : 0;

	errno = EIO;
	if (layers->has_lost_writes || (is_durable && sync_top(layers)))
		return -1;
	if (!pages || !memchr(layers->is_page_dirty, true, pages))
		return 0;
	for (size_t page = 0; page < pages; page++)
		if (layers->is_page_dirty[page] &&
		    write_whole(top, layers->maps[layers->count - 1] + page * MAP_PAGE_BYTES,
				MAP_PAGE_BYTES, map_offset(layers->bytes) + page * MAP_PAGE_BYTES))
			return -1;
	if (is_durable && sync_top(layers))
		return -1;
	memset(layers->is_page_dirty, false, pages);
	return 0;
}

static int copy_range(int from, int to, off_t start, off_t end)
{
	while (start < end) {
		ssize_t copied = copy_file_range(from, &start, to, &(off_t){start},
						 (size_t)(end - start), 0);

		if (copied <= 0)
			return -1;
	}
	return 0;
}

/* Holes stay holes, so what the zone has discarded takes no space in the merged file. */
static int copy_own_blocks(const struct disk_layers *pair, size_t layer, int to)
{
	int from = pair->fds[layer];
	off_t at = 0, end = (off_t)pair->bytes;

	while ((at = lseek(from, at, SEEK_DATA)) >= 0 && at < end) {
		off_t hole = lseek(from, at, SEEK_HOLE), stop = MIN(hole, end);

		if (hole < 0)
			return -1;
		while (at < stop) {
			size_t bytes = (size_t)(stop - at);

			if (disk_layers_find(pair, (uint64_t)at, &bytes) == layer &&
			    copy_range(from, to, at, at + (off_t)bytes))
				return -1;
			at += (off_t)bytes;
		}
	}
	return at < 0 && errno != ENXIO ? -1 : 0;
}

static int write_joint_map(const struct disk_layers *pair, int to)
{
	for (size_t page = 0; page < map_pages(pair->bytes); page++) {
		uint8_t joint[MAP_PAGE_BYTES], any = 0;

		for (size_t i = 0, at = page * MAP_PAGE_BYTES; i < sizeof(joint); i++)
			any |= joint[i] = pair->maps[0][at + i] | pair->maps[1][at + i];
		if (any && write_whole(to, joint, sizeof(joint),
				       map_offset(pair->bytes) + page * MAP_PAGE_BYTES))
			return -1;
	}
	return 0;
}

int disk_layers_merge(const struct disk_layers *layers, size_t lower, int fd, struct error *error)
{
	const struct disk_layers pair = {layers->bytes, 2,
					 .fds = {layers->fds[lower], layers->fds[lower + 1]},
					 .maps = {layers->maps[lower], layers->maps[lower + 1]}};

	if (ftruncate(fd, (off_t)(lower ? disk_layer_bytes(pair.bytes) : pair.bytes)) ||
	    copy_own_blocks(&pair, 0, fd) || copy_own_blocks(&pair, 1, fd) ||
	    (lower && write_joint_map(&pair, fd)))
		return error_from_errno(error, "cannot merge two layers of the zone's disk");
	return 0;
}
