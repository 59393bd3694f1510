/* The nodes and links that every container has in /dev. */
#ifndef ALCOVE_INIT_STORAGE_DEVICES_H
#define ALCOVE_INIT_STORAGE_DEVICES_H

#include "base/error.h"

int devices_populate(struct error *error);

#endif
