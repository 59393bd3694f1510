/* Mount points, in a tree whose links may point anywhere. */
#ifndef ALCOVE_BASE_PLACE_H
#define ALCOVE_BASE_PLACE_H

#include <stdbool.h>

#include "base/error.h"

/*
 * Returns an O_PATH descriptor for path, resolved as if root were "/". Whatever is missing is
 * made, also where a link dangles: folders, and last a folder or an empty file.
 */
int place_open(int root, const char *path, bool is_folder, struct error *error);

#endif
