/* Finds a stream its far end: judges and dials for the zone, and accepts those who call it. */
#ifndef ALCOVE_GATEWAY_BROKER_DIALLING_H
#define ALCOVE_GATEWAY_BROKER_DIALLING_H

#include "protocol/wire.h"

/* Answers a SYN only once the far end has, so that a failure is one of the zone's connect(). */
void dialling_begin(const struct wire_message *syn);

void dialling_publish(int listener, uint16_t zone_port);

#endif
