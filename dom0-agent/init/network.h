/* The zone's interfaces. */
#ifndef ALCOVE_INIT_NETWORK_H
#define ALCOVE_INIT_NETWORK_H

#include "protocol/spec.h"

/* Sends no frame, so that a zone that uses no network never has a gateway started for it. */
int network_prepare(struct error *error);

/* Leaves only loopback. */
int network_disconnect(struct error *error);

/* After that, and whenever they change: an engine's settings, from ALCOVE_SPEC_NETLINK fields. */
int network_take_over(const struct spec *spec, struct error *error);

/*
 * For a zone that is about to end: waits until all that it sent over TCP has been taken, for as
 * long as that makes progress. Connections that stall are reset.
 */
void network_flush(void);

/* Those that leave the zone, whose other ends a zone that was restored has lost. */
void network_reset_connections(void);

#endif
