/* Holds the workload while the zone is saved, and makes a zone that goes on from there its own. */
#ifndef ALCOVE_INIT_CARRY_ON_H
#define ALCOVE_INIT_CARRY_ON_H

#include <stddef.h>

#include "base/error.h"

/* Reports the outcome itself. */
void carry_on_hold(void);

/* With the payload of ALCOVE_ORDER_GO_ON. A zone that fails here must not go on. */
int carry_on(char *payload, size_t length, struct error *error);

#endif
