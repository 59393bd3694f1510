/* Records who asked the agent for what. A command is recorded before it is carried out. */
#ifndef ALCOVE_AGENT_AUDIT_COMMANDS_H
#define ALCOVE_AGENT_AUDIT_COMMANDS_H

#include "agent/request.h"

/* Leaves out the methods that only look, and the values of secrets and variables. */
void commands_record(struct request *request, const struct zone *zone);

/* Also for a request that failed before commands_record(). */
void commands_record_failure(const struct request *request, const struct error *error);

/* For a caller who may not use the API. */
void commands_record_stranger(int socket);

#endif
