/*
 * Reads folders. The zone does not open them, which is what lets it list a cached one without a
 * request. So a few streams stay open between requests, and any other position is sought anew.
 */
#ifndef ALCOVE_SHARE_FS_LISTING_H
#define ALCOVE_SHARE_FS_LISTING_H

#include "share/fs/request.h"

/* For both READDIR and READDIRPLUS. */
request_handler listing_read;

/* Closes the streams of nodes that are gone. */
void listing_tidy(void);

#endif
