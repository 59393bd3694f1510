/*
 * Keeps the zone's clock with dom0's. Both count the same TSC, so they part only as dom0's is
 * stepped or slewed, and an idle zone is woken only then. The VMM asks init for the time, and
 * orders no larger a step than the round trip proves right, however slow that was.
 */
#ifndef ALCOVE_VMM_WALL_CLOCK_H
#define ALCOVE_VMM_WALL_CLOCK_H

#include "vmm/session/session.h"

/* Before the jail. */
int wall_clock_open(struct session *session, struct error *error);

void wall_clock_compare(struct session *session);

/* Returns false if nobody asked. */
bool wall_clock_take_report(struct session *session, uint64_t zone_ns);

#endif
