/* The format of "docker save" before version 25, whose manifest.json names files, not digests. */
#ifndef ALCOVE_IMAGE_DOCKER_ARCHIVE_H
#define ALCOVE_IMAGE_DOCKER_ARCHIVE_H

#include "image/bundle.h"
#include "image/manifest.h"

/* Reads an item of manifest.json. The image's digest is that of an OCI manifest made up for it. */
int docker_archive_read(const struct bundle *bundle, const cJSON *item, struct image *image,
			struct error *error);

int docker_archive_find_layer(const struct bundle *bundle, const cJSON *item, size_t position,
			      struct extent *extent, struct error *error);

#endif
