/* Serves GET /metrics over HTTP, one request a connection. */
#ifndef ALCOVE_AGENT_METRICS_SERVER_H
#define ALCOVE_AGENT_METRICS_SERVER_H

#include "policy/prefix.h"

/* Needs the reaper, and has no thread while nobody asks. */
int metrics_server_start(const union endpoint *address, struct error *error);

#endif
