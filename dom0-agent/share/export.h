/* The tree that a zone is served: a read-only tmpfs with one bind mount for each source. */
#ifndef ALCOVE_SHARE_EXPORT_H
#define ALCOVE_SHARE_EXPORT_H

#include <alcove/init.h>

#include "lib/error.h"

/* The tree covers this folder, in the caller's own mount namespace. Any that exists would do. */
#define EXPORT_ROOT "/run/alcove"

/* words are the program's arguments (lib/share.h). Moves the caller to a new mount namespace. */
int export_build(char **words, const struct alcove_owner *workload, struct error *error);

#endif
