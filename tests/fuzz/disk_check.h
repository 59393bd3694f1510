/* Reads a flattened image with libsquashfs's readers. */
#ifndef ALCOVE_TESTS_FUZZ_DISK_CHECK_H
#define ALCOVE_TESTS_FUZZ_DISK_CHECK_H

#include "image/flatten/tree.h"
#include "layer_plan.h"

/* With a plan, it compares the files' contents too. */
void disk_check_against(int fd, const struct tree *tree, const struct layer_plan *plan);

#endif
