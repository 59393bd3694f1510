/* A zone's UDP, out and in. A conversation ends after an idle minute, or to make room. */
#ifndef ALCOVE_GATEWAY_BROKER_DATAGRAMS_H
#define ALCOVE_GATEWAY_BROKER_DATAGRAMS_H

#include "gateway/broker/policy.h"
#include "protocol/wire.h"

void datagrams_send(const struct wire_message *message);
void datagrams_take_from_peer(struct tuple tuple, const struct destination *source,
			      const void *bytes, size_t length);
void datagrams_publish(int socket, uint16_t zone_port);

/* As for streams. */
void datagrams_review(void);
int datagrams_tick(void);

#endif
