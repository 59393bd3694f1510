/* One layer's blob as a stream of tar entries, decompressed, bounded and checked on the way. */
#ifndef ALCOVE_IMAGE_FLATTEN_LAYER_READER_H
#define ALCOVE_IMAGE_FLATTEN_LAYER_READER_H

#include <archive_entry.h>

#include "image/manifest.h"
#include "image/unpacker.h"

#define scoped_layer_reader __attribute__((cleanup(layer_reader_release)))

struct layer_reader {
	int fd;
	const struct layer *layer;
	uint64_t unread_bytes; /* of the blob */
	uint64_t tar_bytes;
	uint64_t max_tar_bytes;
	bool is_padded;
	struct archive *decompressor;
	struct archive *tar;
	struct hasher hasher; /* unused if the blob is the tar file itself */
	struct error failure; /* from beneath libarchive, which would blur it */
};

struct piece {
	const void *data;
	size_t length;
	int64_t offset; /* in its file; a gap before it is a hole */
};

/* The reader starts zeroed, and needs releasing even if this fails. */
int layer_reader_open(struct layer_reader *reader, int fd, const struct layer *layer,
		      uint64_t max_tar_bytes, struct error *error);
void layer_reader_release(struct layer_reader *reader);

/* Each returns 1, 0 after the last, or -1. */
int layer_reader_next_entry(struct layer_reader *reader, struct archive_entry **entry,
			    struct error *error);
int layer_reader_next_piece(struct layer_reader *reader, struct piece *piece, struct error *error);

/* Reads the rest of the blob, and checks the diff ID. */
int layer_reader_finish(struct layer_reader *reader, struct error *error);

#endif
