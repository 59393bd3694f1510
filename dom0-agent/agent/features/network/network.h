/*
 * Gives a running zone its gateway: at its first frame, or at once if it can be called, and again
 * whenever that dies. A failure is logged, and leaves the zone offline until a later try succeeds.
 * When the run ends, the gateway is given time to deliver the last bytes, for as long as their
 * readers make progress.
 */
#ifndef ALCOVE_AGENT_FEATURES_NETWORK_NETWORK_H
#define ALCOVE_AGENT_FEATURES_NETWORK_NETWORK_H

#include "agent/zone/zone.h"

/* Connects to the gateway's control socket. -1 if no gateway runs. */
int network_connect(const struct zone *zone);

/*
 * Puts the stored rules and secrets into force, if need be by ending the gateway. Lets go of the
 * lock while it waits for that.
 */
int network_update(struct zone *zone, struct error *error);

/* The same for the members of its private networks. */
int network_update_roster(struct zone *zone, struct error *error);

/* Kills any gateway in the zone's cgroup, and so needs no socket. It lets go of the lock too. */
int network_end_gateway(struct zone *zone, struct error *error);

#endif
