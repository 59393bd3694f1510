/* What an image may ask of the host. docs/images.md states each of these. */
#ifndef ALCOVE_IMAGE_LIMITS_H
#define ALCOVE_IMAGE_LIMITS_H

#include "base/units.h"

#define MAX_DOCUMENT_BYTES (4 * MIB) /* an index, a manifest or a config */
#define MAX_MANIFESTS 256	     /* in one index, and read in search of one image */
#define MAX_INDEX_DEPTH 8
#define MAX_LAYERS 256
#define MAX_ARCHIVE_MEMBERS 16384
#define MAX_IMAGE_BYTES (256 * GIB) /* as stored, and as the sum of its files' sizes */
#define MAX_IMAGE_FILES 2000000
#define MAX_FOLDER_DEPTH 2048
#define MAX_LINKS_FOLLOWED 40
#define MAX_LINK_BYTES_FOLLOWED (128 * MIB) /* in all: a short path can cost 40 long ones */
#define MAX_WORKER_MEMORY_BYTES GIB

/* Real images shrink some 3 to 10 times; gzip reaches 1000 on zeros. */
#define MAX_EXPANSION 200
#define FREE_EXPANSION_BYTES GIB

static inline uint64_t limit_expansion(uint64_t stored_bytes)
{
	return FREE_EXPANSION_BYTES + MAX_EXPANSION * stored_bytes;
}

#define BOMB_MESSAGE                                                                               \
	"it looks like a decompression bomb: it unpacks to over 1 GiB plus 200 times its size"

#endif
