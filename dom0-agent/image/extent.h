/* A run of bytes in an open file: a whole blob, or a member of an archive. */
#ifndef ALCOVE_IMAGE_EXTENT_H
#define ALCOVE_IMAGE_EXTENT_H

#include <stdint.h>

#include "base/digest.h"

struct extent {
	int fd;
	uint64_t offset;
	uint64_t size;
};

/* Returns the bytes with a NUL after them, to be freed. At most MAX_DOCUMENT_BYTES. */
char *extent_read_document(const struct extent *extent, struct error *error);

/* Also copies the bytes to the pipe, unless that is -1, for as long as its reader is there. */
int extent_hash(const struct extent *extent, struct hasher *hasher, int pipe, struct error *error);

#endif
