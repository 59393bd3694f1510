/*
 * What an idle zone is spared. A copy of a template *sheds* the pages that it has only read, which
 * is most of its working set; each comes back on first touch, and all of them ahead of an order.
 * And if init finds that only the kernel's own chores have timers, the zone *dozes* through those.
 */
#ifndef ALCOVE_VMM_REST_H
#define ALCOVE_VMM_REST_H

#include "vmm/session/session.h"

void rest_allow(struct session *session);

/* At each turn of the loop. Returns whether init is to be sent ALCOVE_ORDER_DROWSE. */
bool rest_tick(struct session *session);

bool rest_is_dozing(const struct session *session);

/* Before any order is queued. */
void rest_note_order(struct session *session, enum alcove_order order);

void rest_take_report(struct session *session, uint64_t free_ms);

#endif
