/*
 * A tree on the wire: its version as a uint32_t, then one entry. An entry is this header, its name
 * (one path component) and its contents: a file's bytes, a link's target, or a folder's entries and
 * then a header whose mode is 0.
 *
 * Version 2 adds two things to each entry. After the name comes a uint32_t: 0, or the number of a
 * file that has several names. Those are numbered from 1 as they first appear, and an entry that
 * repeats a number ends there. After the contents come a uint32_t and that many bytes of extended
 * attributes, as in xattr_list.h.
 */
#ifndef ALCOVE_PROTOCOL_TREE_FORMAT_H
#define ALCOVE_PROTOCOL_TREE_FORMAT_H

#include <stdint.h>

#define TREE_OLDEST_VERSION 1
#define TREE_VERSION 2
#define TREE_MAX_XATTR_BYTES (1U << 20) /* of one entry */
#define TREE_MAX_DEPTH 256
#define TREE_CHUNK_BYTES 65536

struct tree_entry {
	uint32_t mode; /* with the type, as in struct stat */
	uint32_t name_length;
	uint64_t size;
	int64_t modified_seconds;
	int64_t modified_ns;
};

/* The name that a source travels under, to be freed: "." stands for a folder's contents. */
char *tree_root_name(const char *source);

#endif
