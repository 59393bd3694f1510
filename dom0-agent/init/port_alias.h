/*
 * Lets a loopback socket be reached at a port that it is not bound to, over UDP and TCP. nftables
 * rewrites each packet. NAT would have every connection of the zone tracked, in a small table.
 */
#ifndef ALCOVE_INIT_PORT_ALIAS_H
#define ALCOVE_INIT_PORT_ALIAS_H

#include <stdint.h>

#include "base/error.h"

/* In the host's byte order. There can be one, and no workload can remove it. */
int port_alias_add(uint32_t address, uint16_t alias, uint16_t port, struct error *error);

#endif
