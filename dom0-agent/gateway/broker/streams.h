/* A zone's TCP connections, out and in. */
#ifndef ALCOVE_GATEWAY_BROKER_STREAMS_H
#define ALCOVE_GATEWAY_BROKER_STREAMS_H

#include "gateway/wire.h"

/* Answers a SYN only once the far end has, so that a failure is one of the zone's connect(). */
void streams_dial(const struct wire_message *syn);

/* Takes over the zone's end, which is -1 if the stack could not make it. */
void streams_attach(struct tuple tuple, int fd);

void streams_publish(int listener, uint16_t zone_port);

/* Resets those that the rules no longer allow. */
void streams_review(void);

bool streams_have_more_to_send(void);

/* As resolver_tick(). */
int streams_tick(void);

#endif
