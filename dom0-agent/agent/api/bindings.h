/*
 * What a request with "bound" makes lasts only as long as its connection, so that a client that is
 * killed, or cut off, leaves nothing behind. The request's thread is all that holds a binding.
 */
#ifndef ALCOVE_AGENT_API_BINDINGS_H
#define ALCOVE_AGENT_API_BINDINGS_H

#include "agent/api/request.h"

/* Waits for the client to leave, and then ends what its request made. */
void bindings_hold(const struct request *request);

/* The same at once, for a request that failed half way. */
void bindings_undo(const struct request *request);

#endif
