/*
 * Fills the zone's cache ahead of a program that looks at one file after another, as git and make
 * do. A listing describes two dozen files for the price of a look-up, so helpers of init's are told
 * to list each folder that such a sweep enters, and then its siblings. The sweep's own requests are
 * held for a moment, or it would race them. None of this changes any answer.
 */
#ifndef ALCOVE_SHARE_FS_PREFETCH_H
#define ALCOVE_SHARE_FS_PREFETCH_H

#include "share/fs/nodes.h"
#include "share/fs/request.h"

/* For the look-up of a file that the zone did not know, with its answer ready. */
request_handler prefetch_note_miss;

/* For GETATTR, likewise. */
request_handler prefetch_note_look;

/* A program that opens or changes what it looks up would gain little. */
void prefetch_note_use(void);

/* The zone's kernel cannot take in a listed file before an earlier look-up of it is answered. */
void prefetch_note_listed(uint64_t node);
void prefetch_note_listing(struct node *folder, bool is_at_end);

/* Returns the monotonic time by which to call it again, or UINT64_MAX. */
uint64_t prefetch_tick(uint64_t now_ms);

void prefetch_stop(void);

#endif
