/*
 * The zone's locks, taken on the host, so that they hold against it and against other zones.
 * flock() goes to the handle's descriptor. Each owner of record locks gets an open file description
 * of its own for each file.
 *
 * Nothing blocks: a waiter is tried again whenever the zone lets go of a lock, and by the clock.
 */
#ifndef ALCOVE_SHARE_FS_LOCKS_H
#define ALCOVE_SHARE_FS_LOCKS_H

#include "share/fs/nodes.h"
#include "share/fs/request.h"

TAILQ_HEAD(lock_waiters, request);
extern struct lock_waiters lock_waiters;

request_handler locks_test, locks_set, locks_flush;

bool locks_hold_ranges(void);
bool locks_are_used(const struct node *node);

/* Before the handle is closed. Returns whether a file of an owner's was closed. */
bool locks_release(const struct handle *handle);

/* Fails that waiting request with EINTR, if there is one. */
void locks_interrupt(uint64_t unique);

/* Tries the waiters if that is due. Returns the monotonic time of the next try, or UINT64_MAX. */
uint64_t locks_tick(uint64_t now_ms);

void locks_stop(void);

#endif
