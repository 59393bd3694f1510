/* Taking RAM away from a zone. Each call is one bounded step. */
#ifndef HYPERVISOR_ZONE_RELEASE_H
#define HYPERVISOR_ZONE_RELEASE_H

#include "zone/zone.h"

/* For a zone that will not run again. True once nothing is left to do. */
bool release_all(struct zone *zone);
bool release_grants(struct zone *zone);

/* For a live zone, whose vCPUs keep the old pages until each CPU has made an exit. */
enum alcove_status release_range(struct zone *zone, struct alcove_zone_discard *request);

#endif
