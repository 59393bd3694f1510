/* /run/alcove: a folder in memory that init writes, and that a container sees read-only. */
#ifndef ALCOVE_INIT_STORAGE_RUN_FOLDER_H
#define ALCOVE_INIT_STORAGE_RUN_FOLDER_H

#include <stddef.h>
#include <sys/types.h>

#include "base/error.h"

#define RUN_FOLDER_IN_INIT "/run-folder"
#define RUN_FOLDER_IN_CONTAINER "/run/alcove"

/* Makes it empty, and so can be called in a template. */
int run_folder_prepare(struct error *error);

/* A mount serves one container, so init calls this before each later one. */
int run_folder_renew_mount(struct error *error);

/* Mounts it. Runs in the container's first process, inside its root. */
int run_folder_attach(struct error *error);

/* The writable folder, also in a child that has entered the container. */
int run_folder_fd(void);

/* Readers see the old file or the new one, which keeps the old one's owner and mode. */
int run_folder_write(const char *path, const char *text, size_t length, mode_t mode,
		     struct error *error);

#endif
