/* The zone's interfaces. */
#ifndef ALCOVE_INIT_NETWORK_H
#define ALCOVE_INIT_NETWORK_H

#include "lib/error.h"

/* Sends no frame, so that a zone that uses no network never has a gateway started for it. */
int network_prepare(struct error *error);

/* Leaves only loopback. */
int network_disconnect(struct error *error);

#endif
