/* The tree that a zone is served: a read-only tmpfs with one bind mount for each source. */
#ifndef ALCOVE_SHARE_EXPORT_H
#define ALCOVE_SHARE_EXPORT_H

#include <alcove/init.h>
#include <stdbool.h>
#include <sys/stat.h>

#include "base/error.h"

/* The tree covers this folder, in the caller's own mount namespace. Any that exists would do. */
#define EXPORT_ROOT "/run/alcove"

/* words are the program's triples (protocol/share.h). */
bool export_has_mode(char **words, unsigned long flag);

/* Moves the caller to a new mount namespace. */
int export_build(char **words, const struct alcove_owner *workload, struct error *error);

/* Its steps. The first two return descriptors; workload is needed only for SHARE_IDMAP. */
int export_make_root(struct error *error);
int export_clone(const char *path, unsigned long mode, const struct alcove_owner *workload,
		 struct stat *source, struct error *error);
int export_attach(int tree, const struct stat *source, int root, const char *place,
		  struct error *error);

#endif
