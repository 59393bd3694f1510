/* The hypervisor's and the gateways' counters, in Prometheus's text format. */
#ifndef ALCOVE_AGENT_API_METRICS_H
#define ALCOVE_AGENT_API_METRICS_H

#include "base/error.h"

/* To be freed, or NULL. Asks no zone or helper, and takes no zone's lock. */
char *metrics_render(struct error *error);

#endif
