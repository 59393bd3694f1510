/* What a broker says at the doors of its zone's peers. Each destination must be in the roster. */
#ifndef ALCOVE_GATEWAY_PEERS_SENDING_H
#define ALCOVE_GATEWAY_PEERS_SENDING_H

#include "gateway/broker/policy.h"
#include "gateway/peers/envelope.h"
#include "protocol/wire.h"

/* On a new connection to the door. The next returns as proxy_read_answer() does. */
bool sending_introduce(int fd, const struct destination *destination);
int sending_read_receipt(int fd);

/* It is lost if the peer is down or behind, or if the envelope makes it too long for UDP. */
void sending_post(const struct destination *destination, enum envelope_kind kind,
		  struct tuple tuple, const void *payload, size_t length);

#endif
