/* One thread waits for all VMMs, so that a running zone costs the agent a descriptor and no more.
 */
#ifndef ALCOVE_AGENT_REAPER_H
#define ALCOVE_AGENT_REAPER_H

#include "base/error.h"

int reaper_start(struct error *error);

/* Once the process has ended, calls work(argument) in a thread of its own. */
int reaper_watch(int pidfd, void *(*work)(void *argument), void *argument, struct error *error);

#endif
