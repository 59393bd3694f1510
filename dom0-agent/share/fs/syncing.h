/* fsync() and syncfs() take long, so a thread of their own makes them while the server goes on. */
#ifndef ALCOVE_SHARE_FS_SYNCING_H
#define ALCOVE_SHARE_FS_SYNCING_H

#include "share/fs/request.h"

/* Returns a descriptor that is readable when syncing_collect() has work, or -1 with errno. */
int syncing_start(void);
void syncing_collect(void);
/* Waits for what has been asked, and finishes it. */
void syncing_stop(void);

/* For FSYNC and FSYNCDIR, and for SYNCFS. */
request_handler syncing_file, syncing_all;

#endif
