/* Turns an input into tar files, which random bytes would hardly ever be, and recalls what is in
 * them. */
#ifndef ALCOVE_TESTS_FUZZ_LAYER_PLAN_H
#define ALCOVE_TESTS_FUZZ_LAYER_PLAN_H

#include <archive_entry.h>

#include "fuzz.h"

#define LAYER_PLAN_MAX_ENTRIES 32

struct planned_entry {
	uint32_t number; /* from 1. It is also the entry's time, by which its inode is known. */
	unsigned int layer;
	unsigned int type; /* AE_IF*, or 0 for a hard link */
	char *clean_path;
	uint32_t size, hole_bytes;
};

/* Starts zeroed. */
struct layer_plan {
	struct planned_entry entries[LAYER_PLAN_MAX_ENTRIES];
	size_t count;
	bool has_links;
	bool is_inexact; /* the tar files may say something else */
};

/*
 * Returns a file with the next layer. The input has entries: each a letter for its type, a line
 * with its path, and what the type needs. A "." ends the layer, and a "!" ends it with damage.
 */
int layer_plan_pack(struct layer_plan *plan, struct input *input, unsigned int layer);
void layer_plan_clear(struct layer_plan *plan);

/* A file's bytes, to be freed. */
uint8_t *layer_plan_contents(const struct planned_entry *file);

#endif
