/* Mounting, with the folders that it needs. */
#ifndef ALCOVE_INIT_STORAGE_MOUNTING_H
#define ALCOVE_INIT_STORAGE_MOUNTING_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

/* Where init mounts what containers bind from, out of their sight. */
#define MOUNTING_STAGE "/mounts"

/* Like mkdir -p. */
int mounting_make_folder(const char *path, struct error *error);

int mounting_add_from(const char *source, const char *type, const char *target, unsigned long flags,
		      const char *options, struct error *error);

/* For a file system with no device. */
int mounting_add(const char *type, const char *target, unsigned long flags, const char *options,
		 struct error *error);

/* Sets and clears the flags that the options name, and returns the other options, to be freed. */
char *mounting_parse_options(const char *options, unsigned long *flags);

/* Makes a mount point, unless it is there. */
int mounting_make_place(const char *path, bool is_folder, struct error *error);

/* Binds a file or a folder, with MOUNT_ATTR_* added. */
int mounting_bind(int folder, const char *source, const char *target, uint64_t attributes,
		  struct error *error);

int mounting_make_read_only(const char *path, struct error *error);

/* Makes a mount the root of this mount namespace. */
int mounting_enter_root(const char *path, struct error *error);

#endif
