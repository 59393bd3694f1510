/* ALCOVE_ORDER_ADJUST: changes to a container that is already there. */
#ifndef ALCOVE_INIT_CONTAINER_ADJUST_H
#define ALCOVE_INIT_CONTAINER_ADJUST_H

#include "protocol/spec.h"

/* Reports the outcome itself. */
void adjust_container(uint32_t number, const struct spec *spec);

#endif
