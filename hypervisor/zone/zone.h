/* Zones: their table, their handles and their lifetime. */
#ifndef HYPERVISOR_ZONE_ZONE_H
#define HYPERVISOR_ZONE_ZONE_H

#include "base/lock.h"
#include "vcpu/vcpu.h"
#include "zone/working_set.h"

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
	/* The template, if this is a copy. It may be a frozen copy or clone itself. */
	struct zone *source;
	uint64_t original;		  /* the handle of the zone that this is a clone of, or 0 */
	struct alcove_clock_record clock; /* its base; set anew by loading the first vCPU */
	bool is_warm_up;

	/* Atomic: hypercalls that are working on it, and its copies. From 0, under its slot's lock.
	 */
	unsigned users;
	bool is_template; /* set under the locks of both the table and its slot */

	bool is_cloned;		  /* atomic: it has all that it needs of its original */
	uint32_t stop_reason;	  /* atomic: enum alcove_stop_reason */
	uint64_t overdraft_bytes; /* atomic: taken from the pool's reserve, and not forgiven */

	/* Templates only. Their page tables and vCPUs no longer change, and need no lock. */
	uint64_t frozen_tsc;
	struct working_set working_set;

	struct lock memory_lock; /* the rest */
	struct page_table nested;
	uint64_t resident_bytes;
	uint64_t faults;
	/* How far the work that is done in steps has come. */
	gpa_t cloned_up_to, revoked_up_to, released_up_to;
	unsigned prefilled, handed_back;
};

/* The one that has the working set, which a frozen clone leaves to its own template; or NULL. */
static inline struct zone *zone_first_template(const struct zone *zone)
{
	struct zone *source = zone->source;

	return source && source->original && source->source ? source->source : source;
}

enum alcove_status zone_create(struct alcove_zone_create *request);
enum alcove_status zone_copy(struct alcove_zone_copy *request);

/* One bounded step each: ALCOVE_ERR_AGAIN until the zone is gone, or is a template. */
enum alcove_status zone_destroy(uint64_t handle);
enum alcove_status zone_freeze(uint64_t handle);

/* Gives up the pages of its working set that it has never written, in steps like those. */
enum alcove_status zone_shed(struct zone *zone);

/* False if it had stopped already, and keeps that reason. */
bool zone_stop(struct zone *zone, enum alcove_stop_reason reason);

/* Stops the page's owner. A template gives no more copies, and those that need the page stop. */
enum alcove_status zone_poison(struct alcove_pool_poison *request);

/* Keeps a zone alive until zone_put. NULL for a stale handle, and once it is frozen or being
 * destroyed. */
struct zone *zone_get(uint64_t handle);
void zone_put(struct zone *zone);

/* Describe the zone that info->zone names, or the next one after it. */
enum alcove_status zone_describe(struct alcove_zone_info *info);
enum alcove_status zone_describe_next(struct alcove_zone_info *info);

void zone_count(struct alcove_host_info *info);

/* Retires the spares of one template, if any has some. */
void zone_drop_spares(void);

#endif
