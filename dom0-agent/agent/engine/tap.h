/*
 * Joins the interfaces of an engine's network namespace to a zone's one tap, with tc. A frame that
 * comes in on any of them goes to the tap, and one from the tap goes out on the interface whose MAC
 * address it has as its source, or else on the first. The tap goes with its last descriptor.
 */
#ifndef ALCOVE_AGENT_ENGINE_TAP_H
#define ALCOVE_AGENT_ENGINE_TAP_H

#include "agent/engine/interfaces.h"

/* In the calling thread's namespace. Returns its descriptor, and fills in its index. */
int tap_open(struct mnl_socket *kernel, const char *zone_id, struct interfaces *interfaces,
	     struct error *error);

/*
 * Loses no frame of an interface that is joined already. With spares_answers, the namespace keeps
 * what name servers send to ports from ALCOVE_NET_RESOLVER_FIRST_PORT up, and hears its neighbours.
 */
int tap_join(struct mnl_socket *kernel, const struct interfaces *interfaces, bool spares_answers,
	     struct error *error);

#endif
