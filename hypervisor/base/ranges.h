/* Sets of physical addresses, as sorted ranges that neither touch nor overlap. */
#ifndef HYPERVISOR_BASE_RANGES_H
#define HYPERVISOR_BASE_RANGES_H

#include "base/base.h"

#define MAX_RANGES 256

struct range {
	phys_t start;
	phys_t end; /* the first address past it */
};

struct ranges {
	size_t count;
	struct range at[MAX_RANGES];
};

static inline uint64_t range_bytes(struct range range)
{
	return range.end - range.start;
}

/* Removes and returns the first bytes of a range, or as many as it has. */
static inline struct range range_take(struct range *range, uint64_t bytes)
{
	phys_t start = range->start;

	range->start += min_u64(bytes, range_bytes(*range));
	return (struct range){start, range->start};
}

/* Sets change only during boot, so these stop the host when one is full. */
void ranges_add(struct ranges *set, struct range range);
void ranges_remove(struct ranges *set, struct range range);

uint64_t ranges_bytes(const struct ranges *set);
bool ranges_contain(const struct ranges *set, phys_t start, uint64_t bytes);
bool ranges_overlap(const struct ranges *set, struct range range);

/* Remove and return the lowest or the highest aligned piece; an empty range if there is none. */
struct range ranges_take_low(struct ranges *set, struct range within, uint64_t bytes,
			     uint64_t alignment);
struct range ranges_take_high(struct ranges *set, uint64_t bytes, uint64_t alignment);

#endif
