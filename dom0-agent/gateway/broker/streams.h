/* A zone's TCP connections, out and in. */
#ifndef ALCOVE_GATEWAY_BROKER_STREAMS_H
#define ALCOVE_GATEWAY_BROKER_STREAMS_H

#include "protocol/wire.h"

void streams_take_notes(const struct wire_message *message);
void streams_take_rest(const struct wire_message *message);

/* Resets those that the rules no longer allow. */
void streams_review(void);

/* From now on each ends as soon as its peer has all that the zone sent. */
void streams_outlive_zone(void);
bool streams_are_left(void);
/* Leaves out those that the peer has closed, which may lie in a pool for ever. */
bool streams_are_in_use(void);

/* What the peers of those that are left have acknowledged. */
uint64_t streams_count_delivered(void);
void streams_cut_all(void);

/* As upstream_tick(). */
int streams_tick(void);

#endif
