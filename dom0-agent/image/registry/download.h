/* Brings blobs from a registry into the store, unless they are there or on their way. */
#ifndef ALCOVE_IMAGE_REGISTRY_DOWNLOAD_H
#define ALCOVE_IMAGE_REGISTRY_DOWNLOAD_H

#include "image/extent.h"
#include "image/manifest.h"
#include "image/registry/client.h"
#include "image/store.h"

/* An extent's descriptor holds its blob in the store until the caller closes it. */
int download_config(struct client *client, const struct store *store, const struct descriptor *blob,
		    struct extent *extent, struct error *error);

/* Several at once, telling the dialogue. Some extents may be open after a failure. */
int download_layers(struct client *client, const struct store *store, const struct image *image,
		    struct extent *extents, struct error *error);

#endif
