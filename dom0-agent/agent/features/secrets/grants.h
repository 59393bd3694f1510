/*
 * The secrets that a zone was granted: placeholders for the zone, and values for its gateway. A
 * zone that has any, or a rule for requests, also has a CA with which its gateway opens TLS.
 * Nothing but that zone trusts it.
 */
#ifndef ALCOVE_AGENT_FEATURES_SECRETS_GRANTS_H
#define ALCOVE_AGENT_FEATURES_SECRETS_GRANTS_H

#include "agent/zone/zone.h"

/* All of these need the zone's lock. This one refuses a new zone that does not earn all it asks
 * for. */
int grants_check_earned(const struct zone *zone, struct error *error);

/*
 * Adds the placeholders to the main spec, and the zone's CA if it needs one. For other zones it
 * does nothing.
 */
int grants_add_to_spec(const struct zone *zone, struct spec *spec, struct error *error);

/* For a method-and-path rule that comes later. It is too late for a zone that is running. */
int grants_ensure_ca(const struct zone *zone, struct error *error);

/*
 * Fills in what is zeroed; ca may be NULL. A secret that is gone, or that the zone no longer earns,
 * is left out.
 */
int grants_load(const struct zone *zone, struct gateway_grants *grants, struct gateway_ca *ca,
		struct error *error);

/* What "alcove network" says of each. */
cJSON *grants_describe(const struct zone *zone);

#endif
