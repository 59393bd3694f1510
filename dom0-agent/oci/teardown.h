/* The end of a container, in whatever state it is. It needs nothing of the zone. */
#ifndef ALCOVE_OCI_TEARDOWN_H
#define ALCOVE_OCI_TEARDOWN_H

#include "oci/container.h"

/* Returns whether the stand-in has ended, after waiting at most that long. */
bool teardown_await(const cJSON *json, int timeout_ms);

/* Ends the stand-in, and with it the workload. */
void teardown_kill(const cJSON *json);

/* Kills it, frees all that it has, runs its poststop hooks, and forgets it. */
int teardown_run(const struct container *container, struct error *error);

#endif
