/*
 * A tree on the wire: TREE_VERSION as a uint32_t, then one entry. An entry is this header, its name
 * (one path component) and its contents: a file's bytes, a link's target, or a folder's entries and
 * then a header whose mode is 0.
 */
#ifndef ALCOVE_LIB_TREE_FORMAT_H
#define ALCOVE_LIB_TREE_FORMAT_H

#include <stdint.h>

#define TREE_VERSION 1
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
