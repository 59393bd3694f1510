/*
 * Serves GET /metrics over HTTP, one request a connection. The figures name zones and secrets, so
 * they are only for those whom the API admits, and for whoever has the token that the settings
 * name.
 */
#ifndef ALCOVE_AGENT_API_METRICS_SERVER_H
#define ALCOVE_AGENT_API_METRICS_SERVER_H

#include "base/error.h"

/* It has no thread while nobody asks. */
int metrics_server_start(struct error *error);

#endif
