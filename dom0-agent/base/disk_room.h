/*
 * How much of a file system of dom0's is free. Its last part is a reserve, which zones that merely
 * grow must leave to those that are ending, and to the agent's records.
 */
#ifndef ALCOVE_BASE_DISK_ROOM_H
#define ALCOVE_BASE_DISK_ROOM_H

#include <stdint.h>
#include <sys/param.h>
#include <sys/vfs.h>

#define DISK_ROOM_MAX_RESERVE_BYTES (512ULL << 20)

struct disk_room {
	uint64_t free_bytes; /* to a user who is not root */
	uint64_t reserve_bytes;
};

/* A file system that gives no size has room for everything. */
static inline struct disk_room disk_room_measure(int fd)
{
	struct statfs disk;

	if (fstatfs(fd, &disk) < 0 || !disk.f_blocks)
		return (struct disk_room){.free_bytes = INT64_MAX};
	return (struct disk_room){
		disk.f_bavail * (uint64_t)disk.f_frsize,
		MIN(disk.f_blocks * (uint64_t)disk.f_frsize / 16, DISK_ROOM_MAX_RESERVE_BYTES)};
}

#endif
