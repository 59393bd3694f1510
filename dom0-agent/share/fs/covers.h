/*
 * Places in a source that the zone mounts something over. Linux drops such a mount when the host
 * replaces the name beneath it, and root in the zone can take it off, so the server keeps the
 * promise too: a hidden place shows an empty, read-only stand-in, and the way to any place cannot
 * be moved.
 */
#ifndef ALCOVE_SHARE_FS_COVERS_H
#define ALCOVE_SHARE_FS_COVERS_H

#include <stdbool.h>

/* A place, or a folder on the way to one. */
struct cover {
	struct cover *next, *children;
	bool is_hidden;
	char name[];
};

/* The path starts at the tree's root. */
void covers_add(const char *path, bool is_hidden);
void covers_clear(void);

const struct cover *covers_root(void);

/* Returns NULL if there is none, or if folder is NULL. */
const struct cover *covers_find(const struct cover *folder, const char *name);

#endif
