/* virtio-net, whose cable is a socket to a gateway, or a tap. It reads nothing of a frame. */
#ifndef ALCOVE_VMM_NET_H
#define ALCOVE_VMM_NET_H

#include <linux/virtio_net.h>

#include "vmm/devices/virtio.h"

/* Its lock is the one that guards the process's watches. */
struct net {
	struct virtio_device device;
	struct virtio_net_config config;
	void (*fail)(const struct error *error); /* ends the zone */
	int link;				 /* while it is -1, frames wait in the zone */
	bool is_link_raw;			 /* see VMM_RAW_LINK */
	bool is_link_full;
	bool lacks_buffers;
	bool is_deaf; /* frames for the zone wait in the link */
	uint64_t sent_bytes;
};

void net_init(struct net *net);

/* Takes over the socket, in place of any earlier one. */
int net_connect(struct net *net, int link, struct error *error);

void net_set_deaf(struct net *net, bool is_deaf);

#endif
