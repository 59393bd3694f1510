/* Mounting, with the folders that it needs. */
#ifndef ALCOVE_INIT_MOUNTS_H
#define ALCOVE_INIT_MOUNTS_H

#include "lib/error.h"

/* Like mkdir -p. */
int mounts_make_folder(const char *path, struct error *error);

int mounts_add_from(const char *source, const char *type, const char *target, unsigned long flags,
		    const char *options, struct error *error);

/* For a file system with no device. */
int mounts_add(const char *type, const char *target, unsigned long flags, const char *options,
	       struct error *error);

/* PATH[:OPTIONS], as Docker's --tmpfs. */
int mounts_add_tmpfs(const char *description, struct error *error);

#endif
