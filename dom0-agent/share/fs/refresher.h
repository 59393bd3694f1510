/*
 * The server's side of the ioctls in <alcove/refresh.h>: it hands the backlog to the zone's
 * refresher in batches. After each burst it pauses, so that a busy host cannot keep the zone's CPU,
 * unless something waits for the zone to catch up.
 */
#ifndef ALCOVE_SHARE_FS_REFRESHER_H
#define ALCOVE_SHARE_FS_REFRESHER_H

#include "share/fs/request.h"

request_handler refresher_take_ioctl;

bool refresher_has_sent(const struct request *request);

/* The change that its request repeats, or NULL. */
const struct change *refresher_find_change(const struct request *request);

bool refresher_is_replaying(void);

/*
 * For a look-up that finds a folder which the zone has elsewhere. Linux fails it with ESTALE if the
 * old place is locked just then, so late events must rest.
 */
void refresher_make_way(struct request *request);

/* Until it is ready for more, events are best left to the kernel, which merges them. */
bool refresher_is_ready(uint64_t now_ms);

/* Returns the monotonic time by which to call it again, or UINT64_MAX. */
uint64_t refresher_tick(uint64_t now_ms);

/* The batch that it has not confirmed. */
void refresher_visit(change_visitor *visit, void *context);

/* 0 until it has first asked. A new server must know it before it takes any request. */
uint32_t refresher_thread(void);
void refresher_restore(uint32_t thread, bool can_refresh);

void refresher_stop(void);

#endif
