/* Changes to the limits and the restart policy of a zone that exists. */
#ifndef ALCOVE_AGENT_LIFECYCLE_UPDATE_H
#define ALCOVE_AGENT_LIFECYCLE_UPDATE_H

#include "agent/zone/zone.h"

/* changes has keys of a config. Needs the zone's lock, and may let go of it meanwhile. */
int update_zone(struct zone *zone, const cJSON *changes, struct error *error);

#endif
