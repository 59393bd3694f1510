/* Empty, journalled ext4 disks for zones, as sparse files. */
#ifndef ALCOVE_PROTOCOL_BLANK_DISK_H
#define ALCOVE_PROTOCOL_BLANK_DISK_H

#include <stdint.h>

#include "base/error.h"

#define BLANK_DISK_MIN_BYTES (16ULL << 20)
#define BLANK_DISK_MAX_BYTES (1ULL << 40)

/*
 * Turns the empty file disk_fd into a disk of that size. The first disk of each size runs mke2fs,
 * and is kept in the folder cache_fd; later ones are copied from it. Safe in several threads.
 */
int blank_disk_write(int cache_fd, int disk_fd, uint64_t bytes, struct error *error);

#endif
