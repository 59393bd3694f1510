/* The CA with which a gateway opens its zone's TLS. No two zones get the same. */
#ifndef ALCOVE_AGENT_FEATURES_SECRETS_ZONE_CA_H
#define ALCOVE_AGENT_FEATURES_SECRETS_ZONE_CA_H

#include "base/json.h"

/* Gives an object with a new "certificate" and its "key", both in PEM. */
cJSON *zone_ca_make(void);

#endif
