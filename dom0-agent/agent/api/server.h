/* The API's socket, and who may use it. */
#ifndef ALCOVE_AGENT_API_SERVER_H
#define ALCOVE_AGENT_API_SERVER_H

#include "base/error.h"

/* Returns the listening socket. Clients queue up on it until server_run(). */
int server_listen(struct error *error);

_Noreturn void server_run(int listener);

#endif
