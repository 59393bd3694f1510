/*
 * libslirp's sockets, through which the zone's bytes go to the broker. Left alone, it closes them
 * cleanly whatever happened, and drops what it still holds. Here one ends cleanly only after the
 * zone's own FIN and all that came before it, and otherwise with a reset.
 */
#ifndef ALCOVE_GATEWAY_STACK_OUTLETS_H
#define ALCOVE_GATEWAY_STACK_OUTLETS_H

#include "gateway/wire.h"

/* The tuple is that of the zone's SYN, or NULL for a client of a published port. */
void outlets_add(int fd, const struct tuple *tuple);

/* Just before libslirp closes it. */
void outlets_remove(int fd);

/* Lets that connection's outlet, or each, queue all that the zone's kernel can still hold. */
void outlets_widen(struct tuple tuple);
void outlets_widen_all(void);

/*
 * Once the zone has gone: resets those that it had not closed, and keeps the others for the broker
 * to empty. Returns when the broker has gone too.
 */
void outlets_outlive_zone(int broker);

#endif
