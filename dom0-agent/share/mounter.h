/* A served tree whose entries come and go while the zone runs. */
#ifndef ALCOVE_SHARE_MOUNTER_H
#define ALCOVE_SHARE_MOUNTER_H

#include <sys/types.h>

#include "share/export.h"

/* Mounts made in here reach the server's copy of it. */
#define MOUNTER_TREE EXPORT_ROOT "/tree"

/* Makes the tree, in a new mount namespace. */
int mounter_prepare(struct error *error);

/* In the server's parent. Ends when the server does. */
_Noreturn void mounter_serve(pid_t server);

#endif
