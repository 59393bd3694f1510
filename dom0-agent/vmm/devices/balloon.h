/* A virtio balloon that never inflates: the zone only reports free pages, which go to the pool. */
#ifndef ALCOVE_VMM_BALLOON_H
#define ALCOVE_VMM_BALLOON_H

#include <stdatomic.h>

#include "base/throttle.h"
#include "vmm/devices/virtio.h"

struct balloon {
	struct virtio_device device;
	struct throttle throttle;
	int zone_fd;
	atomic_uint reports;
	atomic_bool has_caught_up; /* the last report was not full, so Linux had no more to tell */
};

void balloon_init(struct balloon *balloon, int zone_fd);

#endif
