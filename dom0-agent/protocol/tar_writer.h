/*
 * Writes POSIX pax archives, for init too, which is too small for libarchive. Names are kept byte
 * for byte. A failed write shows in the stream's ferror().
 */
#ifndef ALCOVE_PROTOCOL_TAR_WRITER_H
#define ALCOVE_PROTOCOL_TAR_WRITER_H

#include <stdint.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/xattr_list.h"

struct tar_entry {
	const char *path;
	/* Its type, which is no socket; its mode, owner, time, size and device number. */
	struct stat status;
	const char *target;	/* a symbolic link's */
	const char *first_path; /* makes it another name of that earlier entry, with no contents */
	struct xattr_list xattrs;
};

/* A regular file's contents come next, and then their padding. */
void tar_write_header(FILE *output, const struct tar_entry *entry);
void tar_write_padding(FILE *output, uint64_t size);

/* Also flushes. Returns -1 with errno set if any write has failed. */
int tar_write_end(FILE *output);

#endif
