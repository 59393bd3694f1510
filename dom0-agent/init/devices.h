/* The nodes and links that every container has in /dev. */
#ifndef ALCOVE_INIT_DEVICES_H
#define ALCOVE_INIT_DEVICES_H

#include "lib/error.h"

int devices_populate(struct error *error);

#endif
