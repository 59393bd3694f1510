/*
 * A zone's pings. Any rule for a host allows them, so none of the zone's bytes leave: the gateway
 * sends a ping of its own, and gives the zone its payload back when that is answered.
 */
#ifndef ALCOVE_GATEWAY_BROKER_ECHOES_H
#define ALCOVE_GATEWAY_BROKER_ECHOES_H

#include "protocol/wire.h"

/* Before the jail. Where dom0 gives no socket for them, pings go unanswered. */
void echoes_open(void);

void echoes_send(const struct wire_message *request);

#endif
