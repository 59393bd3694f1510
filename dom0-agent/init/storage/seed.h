/* Fills a new volume with what the image has in its place, as Docker does. */
#ifndef ALCOVE_INIT_STORAGE_SEED_H
#define ALCOVE_INIT_STORAGE_SEED_H

#include "base/error.h"

/*
 * If the folder called name in parent is empty and source is a folder, replaces it with a copy of
 * that: owners, modes, times, extended attributes and hard links included. A crash leaves it empty
 * or complete.
 */
int seed_if_empty(int parent, const char *name, const char *source, struct error *error);

/* Copies one folder's entries into another. Returns 0, or -1 with errno. */
int seed_copy(int source, int destination);

#endif
