/*
 * How the agent starts alcove-resolver, the relay between one zone and Docker's name server:
 *
 *	alcove-resolver UID
 *
 * Each message on the link is a struct alcove_lookup one way, and the payload of an
 * ALCOVE_ORDER_ANSWER the other. The relay outlives the agent, and exits when the link closes.
 */
#ifndef ALCOVE_PROTOCOL_RESOLVER_H
#define ALCOVE_PROTOCOL_RESOLVER_H

#include <alcove/init.h>

#include "protocol/message.h"

#define RESOLVER_PROGRAM "alcove-resolver"
/* A relay listens on this name in the engine's network for as long as it lives. */
#define RESOLVER_CLAIM_NAME "\0" RESOLVER_PROGRAM
#define RESOLVER_LOOKUP_FIRST_BYTES MESSAGE_BYTES_THROUGH(struct alcove_lookup, query)
#define RESOLVER_MAX_ANSWER_BYTES (sizeof(uint64_t) + UINT16_MAX)

enum resolver_fd {
	RESOLVER_FD_LINK = 3,  /* to the VMM */
	RESOLVER_FD_NAMESPACE, /* the engine's network */
	RESOLVER_FD_CLAIM,     /* only to be kept open */
};

#endif
