/*
 * Keeps what this kernel caches of a served tree true to the host (<alcove/refresh.h>), with
 * ordinary system calls. It depends on nothing but the tree, since the VMM holds all else back
 * meanwhile.
 */
#ifndef ALCOVE_INIT_STORAGE_REFRESHER_H
#define ALCOVE_INIT_STORAGE_REFRESHER_H

#include "base/error.h"

/* For a process of its own, as root, with /proc mounted. It returns only on failure. */
int refresher_run(const char *path, struct error *error);

#endif
