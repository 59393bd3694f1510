/*
 * Keeps what the zone hears from overtaking an earlier change to a host directory. Orders, input
 * and frames are put into the zone's buffers as ever. But if a change may not have reached the
 * zone's caches yet, the driver is shown those buffers only once the file servers say that it has.
 * So each waits for one round at most, however busy the host is. Needs the machine's lock.
 */
#ifndef ALCOVE_VMM_BARRIER_H
#define ALCOVE_VMM_BARRIER_H

#include "vmm/devices/fs.h"

#define BARRIER_GATES 2

struct barrier_gate {
	struct virtio_gate gate;
	struct barrier *barrier;
	struct virtio_device *device;
	unsigned int queue;
	bool is_holding;
	bool is_in_round;
	uint16_t round_end; /* next_used when the round began */
};

/* Starts zeroed, and is then not in the way at all. */
struct barrier {
	struct barrier_gate gates[BARRIER_GATES];
	struct fs *trees[SHARE_MAX_SERVERS];
	size_t tree_count;
	unsigned int awaited; /* the answers that the round lacks */
};

/* Has the two devices wait for this tree too. */
void barrier_raise(struct barrier *barrier, struct fs *tree, struct virtio_device *vsock,
		   struct virtio_device *net);

/* For good: an ending must not depend on the zone's catching up. */
void barrier_lift(struct barrier *barrier);

#endif
