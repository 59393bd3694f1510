/* "kubectl port-forward" dials localhost in the engine's namespace. This takes it to the zone's. */
#ifndef ALCOVE_OCI_PORT_FORWARD_H
#define ALCOVE_OCI_PORT_FORWARD_H

#include "base/error.h"

/* In that namespace. */
int port_forward_open(struct error *error);

/* A thread. target is the container's "zone" and "process". */
void *port_forward_run(void *target);

#endif
