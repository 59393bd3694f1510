/* The zone's name server. Only an allowed name goes upstream, and only as a new query of ours. */
#ifndef ALCOVE_GATEWAY_BROKER_RESOLVER_H
#define ALCOVE_GATEWAY_BROKER_RESOLVER_H

#include "gateway/broker/dns_message.h"
#include "gateway/wire.h"

/* Reads dom0's resolver settings, so it comes before the jail. */
int resolver_open(struct error *error);

void resolver_ask(const struct wire_message *message);

/* Does what is due, and returns the milliseconds until more may be, or INT_MAX. */
int resolver_tick(void);

#endif
