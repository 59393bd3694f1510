/*
 * The file server, apart from any transport: FUSE requests come in, and are answered in any order.
 * The kernel that sends them is hostile. It can name only nodes that it was given and single
 * components within them, and all that it makes the server hold is bounded.
 */
#ifndef ALCOVE_SHARE_FS_SERVER_H
#define ALCOVE_SHARE_FS_SERVER_H

#include "base/error.h"
#include "share/fs/request.h"
#include "share/fs/settings.h"

/* Needs watch_setup(), and then watch_dispatch() as ever. */
int server_start(const struct settings *wanted, struct error *error);

/* Finishes the requests that it still has, and frees everything. */
/* How many requests are sure to come soon, for a transport that pays for each wake-up. */
size_t server_count_coming(void);

void server_stop(void);

/* Fails, and never finishes it, if the request is one that no kernel sends. */
int server_take(struct request *request, struct error *error);

/* After requests and events, before the next wait. Returns for how many ms that may last, or -1. */
int server_tick(void);

/* Wakes the waiter once the zone has every change that the host has made until now. */
void server_settle(struct backlog_waiter *waiter);

#endif
