/* virtio-net, whose frames end in the zone's own stack, or go to an engine's tap. */
#ifndef ALCOVE_VMM_NET_H
#define ALCOVE_VMM_NET_H

#include <linux/virtio_net.h>

#include "stack/stack.h"
#include "vmm/devices/virtio.h"

/* Its lock is the one that guards the process's watches. */
struct net {
	struct virtio_device device;
	struct virtio_net_config config;
	void (*fail)(const struct error *error); /* ends the zone */
	struct cable cable;
	struct stack stack;
	int tap; /* while there is neither this nor a broker, frames wait in the zone */
	bool is_tap_full;
	bool lacks_buffers;
	bool is_deaf; /* frames for the zone wait outside */
	bool has_staged;
	uint64_t sent_bytes;
};

void net_init(struct net *net);

/* Each takes over the descriptor, in place of any earlier one. */
void net_connect_broker(struct net *net, int link);
void net_connect_tap(struct net *net, int tap);

void net_set_deaf(struct net *net, bool is_deaf);

#endif
