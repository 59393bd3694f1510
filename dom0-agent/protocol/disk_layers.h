/*
 * A zone's disk as a stack of files, so that a fork or a snapshot need not copy it. The first is
 * flat. Each later one has the disk's size and then a map, with a bit for each block that it holds.
 * Only the last is written, and the others may be shared between zones.
 *
 * The map reaches its file in a flush, after the blocks. So a crash leaves each block as it was
 * before a write or after it, as on any disk.
 */
#ifndef ALCOVE_PROTOCOL_DISK_LAYERS_H
#define ALCOVE_PROTOCOL_DISK_LAYERS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

#define DISK_MAX_LAYERS 7
#define DISK_BLOCK_BYTES 4096

#define scoped_disk_layers __attribute__((cleanup(disk_layers_unmap)))

/* Starts zeroed. One thread at a time. */
struct disk_layers {
	uint64_t bytes;
	size_t count;
	int fds[DISK_MAX_LAYERS];
	uint8_t *maps[DISK_MAX_LAYERS];
	bool *is_page_dirty; /* of the last one's map */
	bool has_lost_writes;
};

/* The size of any file but the first. A new one is a hole of that size. */
uint64_t disk_layer_bytes(uint64_t disk_bytes);

/* The caller keeps the descriptors open, and closes them. */
int disk_layers_map(struct disk_layers *layers, const int *fds, size_t count, struct error *error);
void disk_layers_unmap(struct disk_layers *layers);

static inline int disk_layers_top(const struct disk_layers *layers)
{
	return layers->fds[layers->count - 1];
}

/* Returns the layer that has the byte there, and lowers *bytes to what that one has in a row. */
size_t disk_layers_find(const struct disk_layers *layers, uint64_t offset, size_t *bytes);

/*
 * Before and after a write to the top. The first brings up the blocks that it fills only in part,
 * and returns -1 with errno. The second passes over any such block.
 */
int disk_layers_prepare(struct disk_layers *layers, uint64_t offset, size_t bytes);
void disk_layers_note(struct disk_layers *layers, uint64_t offset, uint64_t bytes);

/* Without is_durable it only outlasts the process. Returns -1 with errno; EIO is final. */
int disk_layers_flush(struct disk_layers *layers, bool is_durable);

/* Makes an empty file do for that layer and the next together. */
int disk_layers_merge(const struct disk_layers *layers, size_t lower, int fd, struct error *error);

#endif
