/* A zone's UDP, out and in. A conversation ends after an idle minute, or to make room. */
#ifndef ALCOVE_GATEWAY_BROKER_DATAGRAMS_H
#define ALCOVE_GATEWAY_BROKER_DATAGRAMS_H

#include "protocol/wire.h"

void datagrams_send(const struct wire_message *message);
void datagrams_publish(int socket, uint16_t zone_port);

/* As for streams. */
void datagrams_review(void);
int datagrams_tick(void);

#endif
