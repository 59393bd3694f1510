/* The end of a cgroup. */
#ifndef ALCOVE_BASE_CGROUP_TREE_H
#define ALCOVE_BASE_CGROUP_TREE_H

#include "base/error.h"

/* Kills whatever is still in it. One that is already gone is no error. */
int cgroup_tree_remove(int dir, const char *path, struct error *error);

#endif
