/* What each tar entry of a layer means, after the OCI image spec's "Filesystem Layer Changeset". */
#ifndef ALCOVE_IMAGE_FLATTEN_CHANGESET_H
#define ALCOVE_IMAGE_FLATTEN_CHANGESET_H

#include "image/flatten/disk.h"
#include "image/flatten/layer_reader.h"
#include "image/flatten/tree.h"

/* Names and attributes go to the tree, and files' contents straight to the disk. */
int changeset_apply(struct layer_reader *reader, struct tree *tree, struct disk *disk,
		    struct error *error);

#endif
