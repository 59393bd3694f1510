/*
 * Reads the interfaces of an engine's network namespace, and describes them as the rtnetlink
 * requests that make the zone's the same: links, addresses, routes and fixed neighbours.
 *
 * A zone has one device, eth0, which takes the place of the first. The others are macvlans on it.
 */
#ifndef ALCOVE_AGENT_ENGINE_INTERFACES_H
#define ALCOVE_AGENT_ENGINE_INTERFACES_H

#include <linux/if_ether.h>
#include <net/if.h>

#include "agent/engine/rtnetlink.h"
#include "protocol/spec.h"

#define INTERFACES_MAX 16
#define INTERFACES_TAP_NAME "alcove0"

struct interface {
	uint32_t index;
	uint32_t mtu;
	uint8_t mac[ETH_ALEN];
	char name[IFNAMSIZ]; /* in the zone */
};

/* Those that are up, without loopback and the zone's tap. */
struct interfaces {
	size_t count;
	struct interface each[INTERFACES_MAX];
	uint32_t tap_index; /* 0 if there is none yet */
};

/* The zone's id is the alias of its tap. What a zone cannot have fails with ENOTSUP. */
int interfaces_read(struct mnl_socket *kernel, const char *zone_id, struct interfaces *interfaces,
		    struct spec *spec, struct error *error);

#endif
