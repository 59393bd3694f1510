/*
 * Turns an image's layers into one SquashFS disk. This process hashes each blob as it pours it
 * down a pipe; a worker decompresses and parses what comes out, and writes the disk.
 */
#ifndef ALCOVE_IMAGE_FLATTEN_FLATTEN_H
#define ALCOVE_IMAGE_FLATTEN_FLATTEN_H

#include "image/extent.h"
#include "image/manifest.h"

#define FLATTEN_JOB "flatten"

/* Part of each disk's name. Change it whenever the same layers would give another tree. */
#define FLATTEN_FORMAT "alcove-disk-1"

/* The pipe carries this, then for each layer its struct layer and its blob. */
struct flatten_order {
	uint64_t layer_count;
	uint64_t stored_bytes;
};

/* disk is an empty file. */
int flatten(const struct image *image, const struct extent *extents, int disk, struct error *error);

/* Only checks the blobs against their digests. */
int flatten_check(const struct image *image, const struct extent *extents, struct error *error);

int flatten_job(struct error *error);

#endif
