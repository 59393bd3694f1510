/*
 * After events were lost: compares all that the zone knows with the host, a little at a time, and
 * makes notices of the differences. Watchers get events too, but a rename shows as two.
 */
#ifndef ALCOVE_SHARE_FS_RECHECK_H
#define ALCOVE_SHARE_FS_RECHECK_H

#include <stdbool.h>
#include <stdint.h>

/* Puts what it finds at the backlog's front. Returns false when there is no more to do. */
bool recheck_step(uint64_t since_ns);
void recheck_stop(void);

#endif
