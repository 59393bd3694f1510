#include "base/ranges.h"

#include "base/log.h"

static void insert_at(struct ranges *set, size_t index, struct range range)
{
	if (set->count == MAX_RANGES)
		panic("the memory map has more than %u separate ranges of one kind", MAX_RANGES);
	for (size_t i = set->count++; i > index; i--)
		set->at[i] = set->at[i - 1];
	set->at[index] = range;
}

static void delete_at(struct ranges *set, size_t index)
{
	set->count--;
	for (size_t i = index; i < set->count; i++)
		set->at[i] = set->at[i + 1];
}

void ranges_add(struct ranges *set, struct range range)
{
	size_t index = 0;

	if (range.start >= range.end)
		return;
	while (index < set->count && set->at[index].end < range.start)
		index++;
	while (index < set->count && set->at[index].start <= range.end) {
		range.start = min_u64(range.start, set->at[index].start);
		range.end = max_u64(range.end, set->at[index].end);
		delete_at(set, index);
	}
	insert_at(set, index, range);
}

void ranges_remove(struct ranges *set, struct range range)
{
	if (range.start >= range.end)
		return;
	for (size_t i = set->count; i-- > 0;) {
		struct range old = set->at[i];

		if (old.end <= range.start || old.start >= range.end)
			continue;
		delete_at(set, i);
		if (old.end > range.end)
			insert_at(set, i, (struct range){range.end, old.end});
		if (old.start < range.start)
			insert_at(set, i, (struct range){old.start, range.start});
	}
}

uint64_t ranges_bytes(const struct ranges *set)
{
	uint64_t bytes = 0;

	for (size_t i = 0; i < set->count; i++)
		bytes += range_bytes(set->at[i]);
	return bytes;
}

bool ranges_contain(const struct ranges *set, phys_t start, uint64_t bytes)
{
	for (size_t i = 0; i < set->count; i++) {
		if (start >= set->at[i].start && start < set->at[i].end)
			return bytes <= set->at[i].end - start;
	}
	return false;
}

bool ranges_overlap(const struct ranges *set, struct range range)
{
	for (size_t i = 0; i < set->count; i++) {
		if (range.start < set->at[i].end && range.end > set->at[i].start)
			return true;
	}
	return false;
}

struct range ranges_take_low(struct ranges *set, struct range within, uint64_t bytes,
			     uint64_t alignment)
{
	for (size_t i = 0; i < set->count; i++) {
		phys_t start = align_up(max_u64(set->at[i].start, within.start), alignment);
		phys_t end = min_u64(set->at[i].end, within.end);

		if (start < end && bytes <= end - start) {
			ranges_remove(set, (struct range){start, start + bytes});
			return (struct range){start, start + bytes};
		}
	}
	return (struct range){0};
}

struct range ranges_take_high(struct ranges *set, uint64_t bytes, uint64_t alignment)
{
	for (size_t i = set->count; i-- > 0;) {
		if (range_bytes(set->at[i]) < bytes)
			continue;
		phys_t start = align_down(set->at[i].end - bytes, alignment);

		if (start >= set->at[i].start) {
			ranges_remove(set, (struct range){start, start + bytes});
			return (struct range){start, start + bytes};
		}
	}
	return (struct range){0};
}
