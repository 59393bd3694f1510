/* Keeps the layer that a jailed job writes in a nameless file, which no crash can leave behind. */
#ifndef ALCOVE_IMAGE_EXPORT_CAPTURE_H
#define ALCOVE_IMAGE_EXPORT_CAPTURE_H

#include "image/extent.h"
#include "image/manifest.h"
#include "image/store.h"

/* Its input is a stream (protocol/stream.h), on which a zone's init sends a layer. */
#define RECEIVE_JOB "receive"

int receive_job(struct error *error);

/* The bytes are only hashed here. The caller closes the extent's file, unless this fails. */
int capture_layer(const struct store *store, const char *job, int input, struct layer *layer,
		  struct extent *extent, struct error *error);

#endif
