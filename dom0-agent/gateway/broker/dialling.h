/* Finds a stream its far end: judges and dials for the zone, and accepts those who call it. */
#ifndef ALCOVE_GATEWAY_BROKER_DIALLING_H
#define ALCOVE_GATEWAY_BROKER_DIALLING_H

#include "gateway/broker/policy.h"
#include "protocol/wire.h"

/* Answers a SYN only once the far end has, so that a failure is one of the zone's connect(). */
void dialling_begin(const struct wire_message *syn);

/* Takes over a connection that is for the source's port of the zone's. */
void dialling_take_caller(int fd, const struct destination *source, uint32_t shown_address);

void dialling_publish(int listener, uint16_t zone_port);

#endif
