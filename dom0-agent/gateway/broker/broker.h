/*
 * What all parts of the broker share: the settings and authority that the agent gave it, and the
 * files through which it answers for the zone, the ledger and the audit log's spool.
 */
#ifndef ALCOVE_GATEWAY_BROKER_BROKER_H
#define ALCOVE_GATEWAY_BROKER_BROKER_H

#include "gateway/broker/policy.h"
#include "protocol/roster.h"
#include "protocol/spool.h"
#include "protocol/wire.h"

extern struct broker {
	struct gateway_settings settings;
	struct ledger *ledger;
	struct budget *budget; /* or NULL */
	struct spool spool;
	struct wire stack;
	struct roster *roster; /* or NULL */
	struct broker_door {
		int listener, datagrams; /* or -1 */
	} door;
} broker;

/* Passes the stack a datagram or the like, which is lost if the stack is behind. */
static inline void broker_offer(enum wire_kind kind, struct tuple tuple, const void *payload,
				size_t length)
{
	wire_offer(&broker.stack, (struct wire_header){kind, tuple}, payload, length);
}

/* Also refuses a SYN. */
static inline void broker_reset(struct tuple tuple)
{
	wire_send(&broker.stack, (struct wire_header){WIRE_RESET, tuple}, NULL, 0);
}

/* Reads the settings, and maps the ledger and the spool. */
int broker_load(struct error *error);

/* Takes a struct gateway_authority from there. After a failure, half of it may be in force. */
bool broker_read_authority(int file, size_t offset);

/* policy_decide(), with the rules and the time of now. For a peer, the roster decides. */
enum verdict broker_decide(const struct destination *destination);

/* These report to the audit log. The request is "METHOD /path", or NULL. */
void broker_report_allowed(const struct destination *destination, const char *request);
void broker_report_caller(const struct destination *peer);

/* The secret is a name, or NULL. */
void broker_report_denied(const struct destination *destination, enum denial_reason reason,
			  const char *request, const char *secret);
void broker_report_secret(const struct destination *destination, const char *request,
			  const char *secret);

/* The destination's name or its peer's, or else its address. */
void broker_name_host(const struct destination *destination, char host[HOST_NAME_BYTES]);

#endif
