/*
 * Gives a running zone its gateway: at its first frame, or at once if it publishes ports, and again
 * whenever that dies.
 */
#ifndef ALCOVE_AGENT_NETWORK_H
#define ALCOVE_AGENT_NETWORK_H

#include "agent/ports.h"
#include "agent/zone.h"

/*
 * These need the zone's lock, and an active run. A failure is logged, and leaves the zone offline
 * until a later try succeeds.
 */
void network_begin(struct zone *zone, const struct ports *ports);
void network_adopt(struct zone *zone);

/* Connects to the gateway's control socket. -1 if no gateway runs. */
int network_connect(const struct zone *zone);

/*
 * Puts the stored rules and secrets into force, if need be by ending the gateway. Lets go of the
 * lock while it waits for that.
 */
int network_update(struct zone *zone, struct error *error);

/*
 * Without the lock, once the VMM has ended: waits while the gateway delivers the last bytes, for as
 * long as their readers make progress.
 */
void network_await_drain(struct zone *zone);

#endif
