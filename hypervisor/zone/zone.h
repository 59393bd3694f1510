/* Zones: their table, their handles and their lifetime. */
#ifndef HYPERVISOR_ZONE_ZONE_H
#define HYPERVISOR_ZONE_ZONE_H

#include "base/lock.h"
#include "vcpu/vcpu.h"

struct zone {
	/* Fixed at creation. */
	uint64_t handle;
	unsigned slot;
	uint64_t memory_bytes;
	uint32_t tsc_khz;
	unsigned vcpu_count;
	struct vcpu *vcpus[ALCOVE_MAX_VCPUS];
	struct alcove_port_range ports[ALCOVE_MAX_PORT_RANGES];
	uint8_t label[ALCOVE_LABEL_BYTES];

	unsigned users;	      /* the zone table's lock: hypercalls that are working on it */
	uint32_t stop_reason; /* atomic: enum alcove_stop_reason */

	struct lock memory_lock; /* the rest */
	struct page_table nested;
	uint64_t resident_bytes;
	uint64_t faults;
	gpa_t released_up_to;
};

enum alcove_status zone_create(struct alcove_zone_create *request);

/* One bounded step: ALCOVE_ERR_AGAIN until the zone is gone. */
enum alcove_status zone_destroy(uint64_t handle);

/* Keeps a zone alive until zone_put. NULL for a stale handle, and once destruction has begun. */
struct zone *zone_get(uint64_t handle);
void zone_put(struct zone *zone);

/* Describe the zone that info->zone names, or the next one after it. */
enum alcove_status zone_describe(struct alcove_zone_info *info);
enum alcove_status zone_describe_next(struct alcove_zone_info *info);

unsigned zone_count(void);

#endif
