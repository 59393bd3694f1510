/* The image and the zone's own disk, joined into a root file system. */
#ifndef ALCOVE_INIT_STORAGE_H
#define ALCOVE_INIT_STORAGE_H

#include <stdbool.h>

#include "lib/error.h"

#define STORAGE_ROOT "/root"

/* What needs neither disk's contents. */
int storage_prepare(struct error *error);

int storage_mount(struct error *error);
int storage_flush(struct error *error);
bool storage_is_full(void);

#endif
