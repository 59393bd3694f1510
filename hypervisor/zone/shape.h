/* The heap objects that make up a zone, apart from its place in the table and its RAM. */
#ifndef HYPERVISOR_ZONE_SHAPE_H
#define HYPERVISOR_ZONE_SHAPE_H

#include "zone/zone.h"

enum alcove_status shape_check(const struct alcove_zone_create *request);

/* Both give NULL, and leave nothing, if the heap is dry. */
struct zone *shape_build(const struct alcove_zone_create *request, uint64_t first_tsc);
/* The original is a template, or has all its vCPUs claimed. */
struct zone *shape_copy(const struct zone *original, const uint8_t label[ALCOVE_LABEL_BYTES]);

void shape_free(struct zone *zone);

#endif
