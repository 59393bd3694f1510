/*
 * Keeps what this kernel caches of a served tree true to the host (<alcove/refresh.h>), with
 * ordinary system calls. It depends on nothing but the tree, since the VMM holds all else back
 * meanwhile.
 */
#ifndef ALCOVE_INIT_STORAGE_REFRESHER_H
#define ALCOVE_INIT_STORAGE_REFRESHER_H

#include <stdint.h>

#include "base/error.h"

/* For what is built on a tree, and has a cache of its own. */
struct refresher_follower {
	void (*note_moment)(uint64_t host_ns); /* see ALCOVE_NOTICE_MOMENT */
	void (*note_name)(int folder, const char *name);
	void (*catch_up)(void); /* before a batch of changes is confirmed */
};

/* For a process of its own, as root, with /proc mounted. It returns only on failure. */
int refresher_run(const char *path, const struct refresher_follower *given, struct error *error);

#endif
