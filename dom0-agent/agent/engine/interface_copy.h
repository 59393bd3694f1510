/* Reads the interface that an engine set up, as the requests that make a zone's the same. */
#ifndef ALCOVE_AGENT_ENGINE_INTERFACE_COPY_H
#define ALCOVE_AGENT_ENGINE_INTERFACE_COPY_H

#include "agent/engine/rtnetlink.h"
#include "protocol/spec.h"

struct interface {
	uint32_t index; /* 0 if the namespace has only loopback */
	uint32_t mtu;
};

/* Adds ALCOVE_SPEC_NETLINK fields: the link, its addresses, its routes and its fixed neighbours. */
int interface_copy(struct mnl_socket *kernel, struct interface *interface, struct spec *spec,
		   struct error *error);

#endif
