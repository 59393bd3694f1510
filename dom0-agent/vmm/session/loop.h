/*
 * The session's deadlines, for the main loop. They need no timers: the loop sleeps until the first.
 */
#ifndef ALCOVE_VMM_SESSION_LOOP_H
#define ALCOVE_VMM_SESSION_LOOP_H

#include "vmm/session/session.h"

/* How long the main loop may sleep, or -1; and what it does each time that it wakes. */
int loop_timeout_ms(const struct session *session);
void loop_tick(struct session *session);

#endif
