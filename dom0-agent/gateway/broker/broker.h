/* The process that has dom0's network and holds the policy. It never sees a frame. */
#ifndef ALCOVE_GATEWAY_BROKER_BROKER_H
#define ALCOVE_GATEWAY_BROKER_BROKER_H

#include "gateway/broker/policy.h"
#include "gateway/wire.h"
#include "protocol/spool.h"

extern struct broker {
	struct gateway_settings settings;
	struct ledger *ledger;
	struct spool spool;
	int stack_fd;
} broker;

/* Returns only if it cannot start. Exits if the stack dies, or once an ended zone's bytes are
 * delivered. */
int broker_run(int stack_fd, struct error *error);

/* policy_decide(), with the rules and the time of now. */
enum verdict broker_decide(const struct destination *destination);

#endif
