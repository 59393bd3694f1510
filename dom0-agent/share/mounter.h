/* A served tree whose entries come and go while the zone runs. */
#ifndef ALCOVE_SHARE_MOUNTER_H
#define ALCOVE_SHARE_MOUNTER_H

#include "share/export.h"

/* Mounts made in here reach the server's copy of it. */
#define MOUNTER_TREE EXPORT_ROOT "/tree"

/* Makes the tree and forks. Returns only in the child, which is to become its server. */
int mounter_start(struct error *error);

#endif
