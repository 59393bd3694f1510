/* The image and the zone's own disk, joined into a root file system. */
#ifndef ALCOVE_INIT_STORAGE_STORAGE_H
#define ALCOVE_INIT_STORAGE_STORAGE_H

#include <stdbool.h>

#include "base/error.h"

#define STORAGE_ROOT "/root"
/* Either of ext4's background jobs would read or write all over a new disk. */
#define STORAGE_EXT4_OPTIONS "noinit_itable,no_prefetch_block_bitmaps,discard"

/* What needs neither disk's contents. */
int storage_prepare(struct error *error);

int storage_mount(struct error *error);

/* Of the zone's own disk. */
bool storage_flush(void);

/* After a flush of any disk: waits until dom0 has been told of the blocks that it freed. */
void storage_await_discards(void);

bool storage_is_full(void);

#endif
