/*
 * Reading archives: libarchive, with only the formats that images use, and the paths that it gives.
 * Only jailed workers may unpack.
 */
#ifndef ALCOVE_IMAGE_UNPACKER_H
#define ALCOVE_IMAGE_UNPACKER_H

#include <archive.h>
#include <stdbool.h>

#define scoped_unpacker __attribute__((cleanup(unpacker_release)))

enum {
	UNPACK_COMPRESSION = 1 << 0, /* gzip, zstd, xz, bzip2 or none */
	UNPACK_TAR = 1 << 1,	     /* without it, the one entry is the whole stream */
};

struct archive *unpacker_new(int flags) __attribute__((returns_nonnull));
void unpacker_release(struct archive **archive);

/* Returns 1, 0 at the end, or -1. */
int unpacker_next(struct archive *archive, struct archive_entry **entry);
const char *unpacker_complaint(struct archive *archive);

/*
 * Rewrites a path from an archive as plain names between single slashes; the root becomes "".
 * Returns false if a ".." climbs above the root.
 */
bool unpacker_clean_path(char *path);

#endif
