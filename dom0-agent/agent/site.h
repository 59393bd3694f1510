/* The settings that every gateway is given: "internal_ranges" and "proxy". */
#ifndef ALCOVE_AGENT_SITE_H
#define ALCOVE_AGENT_SITE_H

#include "base/json.h"
#include "protocol/gateway.h"

/* From the settings file, whose members are known to be of the right types. */
int site_read(const cJSON *file, struct gateway_site *site, struct error *error);

#endif
