#ifndef ALCOVE_IMAGE_PATH_H
#define ALCOVE_IMAGE_PATH_H

#include <stdbool.h>

/*
 * Rewrites a path from an archive as plain names between single slashes; the root becomes "".
 * Returns false if a ".." climbs above the root.
 */
bool path_clean(char *path);

#endif
