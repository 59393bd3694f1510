/*
 * Extended attributes wait here until the tree is final, so that those of a file that a later layer
 * removed never reach the disk. Equal sets are kept once.
 */
#ifndef ALCOVE_IMAGE_FLATTEN_XATTRS_H
#define ALCOVE_IMAGE_FLATTEN_XATTRS_H

#include <archive_entry.h>
#include <sqfs/predef.h>

#include "base/error.h"

struct xattr_set;

struct xattr_pool {
	void *sets; /* a tsearch() tree */
};

/* Gives NULL if the entry has none that an image keeps. */
int xattrs_read(struct xattr_pool *pool, struct archive_entry *entry, struct xattr_set **set,
		struct error *error);

/* Gives the index of the set, which may be NULL, in the disk's table. Returns libsquashfs's status.
 */
int xattrs_write(struct xattr_set *set, sqfs_xattr_writer_t *writer, uint32_t *index);

void xattrs_release(struct xattr_pool *pool);

#endif
