/*
 * A virtio disk backed by a file. Requests are served in the thread that rings the doorbell, which
 * saves two context switches each and charges the work to the vCPU that asked.
 */
#ifndef ALCOVE_VMM_BLOCK_H
#define ALCOVE_VMM_BLOCK_H

#include <linux/virtio_blk.h>
#include <stdatomic.h>

#include "vmm/devices/virtio.h"
#include "vmm/throttle.h"

enum block_mode {
	BLOCK_READ_ONLY,
	BLOCK_DURABLE,
	BLOCK_DISPOSABLE, /* a flush does nothing */
};

/* Every disk claims this size, so that a template's disks can turn out to be any. */
#define BLOCK_CLAIMED_BYTES (1ULL << 40)

/* Shared by a zone's disks. */
struct block_throttles {
	struct throttle operations, bytes;
};

struct block {
	struct virtio_device device;
	struct virtio_blk_config config;
	struct block_throttles *throttles; /* or NULL; set after block_init() */
	int fd;
	enum block_mode mode;
	uint64_t sectors; /* of the file */
	atomic_uint_least64_t read_bytes;
	atomic_uint_least64_t written_bytes;
};

/* A request later fails with ENOSPC if dom0's disk is full, and EFAULT if the pool is dry. */
int block_init(struct block *block, int fd, enum block_mode mode, struct error *error);

#endif
