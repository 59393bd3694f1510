/* Nobody could revoke the sockets that a dead broker gave out, and a subverted VMM would keep them.
 */
#ifndef ALCOVE_AGENT_FEATURES_NETWORK_STRAYS_H
#define ALCOVE_AGENT_FEATURES_NETWORK_STRAYS_H

#include "agent/zone/zone.h"

/* Resets every connection that a broker of this run has made or accepted. */
int strays_reset(const struct zone *zone, struct error *error);

#endif
