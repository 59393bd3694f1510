/* A served tree whose entries come and go while the zone runs. */
#ifndef ALCOVE_SHARE_KEEPER_H
#define ALCOVE_SHARE_KEEPER_H

#include "share/export.h"

/* Mounts made in here reach the server's copy of it. */
#define KEEPER_TREE EXPORT_ROOT "/tree"

/* Makes the tree and forks. Returns only in the child, which is to become its server. */
int keeper_start(struct error *error);

#endif
