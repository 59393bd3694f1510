/* The work that waits for init's listers (<alcove/refresh.h>), and their calls for more. */
#ifndef ALCOVE_SHARE_FS_LISTERS_H
#define ALCOVE_SHARE_FS_LISTERS_H

#include "share/fs/nodes.h"
#include "share/fs/request.h"

/* Each returns false if too much is waiting. */
bool listers_list(const struct node *folder, bool is_urgent);
/* Once all other work is done. */
bool listers_list_again(const struct node *folder);

/* For ALCOVE_REFRESH_WORK and ALCOVE_REFRESH_MORE. */
request_handler listers_await_work;

/* For each request that may be a lister's. */
void listers_note_step(void);
uint64_t listers_count_steps(void);

bool listers_have_work(void);
/* The monotonic time at which they count as stuck, unless they take another step. */
uint64_t listers_stall_ms(void);
/* Those that are at work, each of which will soon send a request. */
size_t listers_count_busy(uint64_t now_ms);

/* If so, the caller has them started. */
bool listers_are_needed(uint64_t now_ms);

/* Returns the monotonic time by which to call it again, or UINT64_MAX. */
uint64_t listers_tick(uint64_t now_ms);

void listers_stop(void);

#endif
