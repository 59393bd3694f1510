/*
 * A virtio disk backed by a file. A request that dom0 can answer from its cache is served in the
 * thread that rings the doorbell, which saves two context switches. At the first that would wait
 * (for the disk, for room, or for the zone's rates) the ring passes to the disk's own thread, and
 * comes back once that has emptied it. So requests complete in order, and a flush follows all that
 * came before it. The thread ends when it has had no work for a moment: an idle zone has none.
 */
#ifndef ALCOVE_VMM_BLOCK_H
#define ALCOVE_VMM_BLOCK_H

#include <linux/virtio_blk.h>
#include <stdatomic.h>

#include "base/throttle.h"
#include "protocol/disk_layers.h"
#include "vmm/devices/virtio.h"
#include "vmm/shortage.h"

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
	atomic_uint_least64_t work_bytes;	 /* those, and something for each request */
	atomic_uint serving;			 /* requests that are in dom0's hands */
	void (*fail)(const struct error *error); /* ends the zone, from a disk's thread */
};

struct block {
	struct virtio_device device;
	struct virtio_blk_config config;
	struct block_group *group;
	enum block_mode mode;
	uint64_t sectors;      /* of the file */
	atomic_bool is_doomed; /* about to be removed, so a write fails rather than waits */

	/* Only for whichever thread has the ring. */
	struct disk_layers layers;
	bool is_deferred;      /* the next request would wait */
	size_t charged_bytes;  /* for that one */
	uint64_t risked_bytes; /* see may_risk() */

	/* Under the device's lock. */
	bool is_handed_over; /* the ring is the disk thread's */
	uint32_t announced;  /* how many more requests the latest doorbell can have been for */
	bool has_thread;
	bool is_quiescing;
	pthread_cond_t changed;
};

/* A write waits for as long as dom0 has no room for it. */
int block_init(struct block *block, struct block_group *group, const int *fds, size_t count,
	       enum block_mode mode, struct error *error);

/* With no lock held, and no vCPU running: returns once every request has been answered. */
void block_quiesce(struct block *block);

/* These two are for a disk that is quiesced. The second takes the files over, unless it fails. */
int block_flush(struct block *block, struct error *error);
int block_replace_layers(struct block *block, const int *fds, size_t count, struct error *error);

#endif
