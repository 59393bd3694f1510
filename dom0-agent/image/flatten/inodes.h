/* Writes the final tree as SquashFS's inodes and folders, once all contents are on the disk. */
#ifndef ALCOVE_IMAGE_FLATTEN_INODES_H
#define ALCOVE_IMAGE_FLATTEN_INODES_H

#include "image/flatten/disk.h"
#include "image/flatten/tree.h"

/* Writes the finished tree as the disk's inode and directory tables. */
int inodes_write(struct disk *disk, struct tree *tree, struct error *error);

#endif
