/* The CA with which one zone's gateway opens TLS. Nothing but that zone trusts it. */
#ifndef ALCOVE_AGENT_ZONE_CA_H
#define ALCOVE_AGENT_ZONE_CA_H

#include "protocol/gateway.h"

int zone_ca_make(const char *zone_id, struct gateway_ca *ca, struct error *error);

#endif
