/* A zone's RAM, which is filled from the pool on first touch. */
#ifndef HYPERVISOR_ZONE_RAM_H
#define HYPERVISOR_ZONE_RAM_H

#include "zone/zone.h"

bool ram_contains(const struct zone *zone, gpa_t address);

/* Makes sure that a page of the zone's RAM is there. False if memory is short. */
bool ram_fill(struct zone *zone, gpa_t address);

/* The only way in which the hypervisor writes to a zone. The bytes must lie in one page. */
enum alcove_status ram_write(struct zone *zone, gpa_t address, const void *data, size_t bytes);

enum alcove_status ram_grant(struct zone *zone, struct alcove_zone_grant *request);

/* For a zone that will not run again: gives back a bounded part. True once nothing is left. */
bool ram_release_some(struct zone *zone);

#endif
