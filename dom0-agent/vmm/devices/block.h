/*
 * A virtio disk backed by a file. Requests are served in the thread that rings the doorbell, which
 * saves two context switches each and charges the work to the vCPU that asked.
 */
#ifndef ALCOVE_VMM_BLOCK_H
#define ALCOVE_VMM_BLOCK_H

#include <linux/virtio_blk.h>
#include <stdatomic.h>

#include "vmm/devices/virtio.h"
#include "vmm/shortage.h"
#include "vmm/throttle.h"

enum block_mode {
	BLOCK_READ_ONLY,
	BLOCK_DURABLE,
	BLOCK_DISPOSABLE, /* a flush does nothing */
};

/* Every disk claims this size, so that a template's disks can turn out to be any. */
#define BLOCK_CLAIMED_BYTES (1ULL << 40)

/* What a zone's disks have in common. */
struct block_group {
	struct throttle operations, bytes;
	struct shortage *shortage;
	atomic_uint_least64_t read_bytes, written_bytes;
	atomic_uint_least64_t work_bytes; /* those, and something for each request */
	atomic_uint serving;		  /* requests that are in dom0's hands */
};

struct block {
	struct virtio_device device;
	struct virtio_blk_config config;
	struct block_group *group;
	int fd;
	enum block_mode mode;
	uint64_t sectors;      /* of the file */
	atomic_bool is_doomed; /* about to be removed, so a write fails rather than waits */
};

/* A write waits for as long as dom0 has no room for it. */
int block_init(struct block *block, struct block_group *group, int fd, enum block_mode mode,
	       struct error *error);

#endif
