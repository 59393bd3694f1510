/* What happens to zones when dom0 goes down. */
#ifndef ALCOVE_AGENT_SHUTDOWN_H
#define ALCOVE_AGENT_SHUTDOWN_H

#include "base/error.h"

/*
 * Refuses all later starts, and stops every zone at once. Those with a restart policy start again
 * under the next agent. Fails, once all have ended, if a flush was cut short.
 */
int shutdown_zones(struct error *error);

#endif
