/* The image and the zone's own disk, joined into a root file system. */
#ifndef ALCOVE_INIT_STORAGE_STORAGE_H
#define ALCOVE_INIT_STORAGE_STORAGE_H

#include <stdbool.h>

#include "base/error.h"

#define STORAGE_IMAGE "/image"
#define STORAGE_DISK "/disk"
#define STORAGE_UPPER STORAGE_DISK "/upper-1" /* the number is its version */
#define STORAGE_ROOT "/root"
/* Either of ext4's background jobs would read or write all over a new disk. */
#define STORAGE_EXT4_OPTIONS "noinit_itable,no_prefetch_block_bitmaps,discard"

/* What needs neither disk's contents. */
int storage_prepare(struct error *error);

/* The image's template has done the first already. */
int storage_mount_image(struct error *error);
int storage_mount_disks(struct error *error);

/* Makes STORAGE_ROOT of them. The layer, unless it is NULL, is a folder to lay over the image. */
int storage_mount_root(const char *layer, struct error *error);

/*
 * Overlays cannot write to an overlay, so nested engines get folders straight on the zone's disk,
 * wherever the root has nothing of its own. Runs in the container's root, before its mounts.
 */
int storage_open_disk(void);
int storage_serve_engines(int disk, struct error *error);

/* Of the zone's own disk. */
bool storage_flush(void);

/* After a flush of any disk: waits until dom0 has been told of the blocks that it freed. */
void storage_await_discards(void);

bool storage_is_full(void);

#endif
