/*
 * An engine tells its runtime nothing of "docker network connect". So the stand-in of a zone's
 * first container watches its network namespace, and has the agent bring the zone up to date.
 */
#ifndef ALCOVE_OCI_NETWORK_WATCH_H
#define ALCOVE_OCI_NETWORK_WATCH_H

#include "base/json.h"

/* From here on no change in the caller's namespace is missed. */
int network_watch_open(struct error *error);

/* A thread's life, after that. target is the "zone" and "process". */
void *network_watch_run(void *target);

#endif
