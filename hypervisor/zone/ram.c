#include "zone/ram.h"

#include "dom0/memory.h"
#include "memory/physical.h"
#include "memory/pool.h"

#define DEVICE_WINDOW_BYTES (ALCOVE_DEVICE_WINDOW_END - ALCOVE_DEVICE_WINDOW_START)

/* Roughly in small pages released. */
#define RELEASE_STEP_BUDGET 2048
#define LARGE_PAGE_RELEASE_COST 64

static uint64_t ram_end(const struct zone *zone)
{
	bool skips_window = zone->memory_bytes > ALCOVE_DEVICE_WINDOW_START;

	return zone->memory_bytes + (skips_window ? DEVICE_WINDOW_BYTES : 0);
}

bool ram_contains(const struct zone *zone, gpa_t address)
{
	return address.value < ram_end(zone) && (address.value < ALCOVE_DEVICE_WINDOW_START ||
						 address.value >= ALCOVE_DEVICE_WINDOW_END);
}

static bool is_well_used(const struct zone *zone, gpa_t address)
{
	return ram_contains(zone, address) &&
	       page_table_population(&zone->nested, address.value) >= PAGES_PER_LARGE_PAGE / 2;
}

/* A zone that has used most of a large page is growing, and will probably use the next. */
static bool is_growing_into(const struct zone *zone, gpa_t address)
{
	return is_well_used(zone, GPA(address.value - LARGE_PAGE_BYTES)) ||
	       is_well_used(zone, GPA(address.value + LARGE_PAGE_BYTES));
}

static struct extent map_fresh(struct zone *zone, gpa_t address, uint64_t bytes)
{
	uint64_t *entry = page_table_reserve(&zone->nested, address.value, bytes);
	phys_t frame = entry ? pool_alloc(zone->slot, bytes) : 0;
	struct extent page = {frame != 0, frame, bytes};

	if (page.is_mapped) {
		page_table_commit(&zone->nested, entry, page, MEMORY_ZONE_RAM);
		shared_add(&zone->resident_bytes, bytes);
		shared_add(&zone->faults, 1);
	}
	return page;
}

static struct extent fill_locked(struct zone *zone, gpa_t address, bool wants_large)
{
	struct extent page = page_table_lookup(&zone->nested, address.value);
	gpa_t last_byte = GPA(address.value | (LARGE_PAGE_BYTES - 1));

	if (!page.is_mapped && page.bytes >= LARGE_PAGE_BYTES && ram_contains(zone, last_byte) &&
	    (wants_large || is_growing_into(zone, address)))
		page = map_fresh(zone, address, LARGE_PAGE_BYTES);
	return page.is_mapped ? page : map_fresh(zone, address, PAGE_BYTES);
}

bool ram_fill(struct zone *zone, gpa_t address)
{
	lock_take(&zone->memory_lock);
	struct extent page = fill_locked(zone, address, false);

	lock_release(&zone->memory_lock);
	return page.is_mapped;
}

enum alcove_status ram_write(struct zone *zone, gpa_t address, const void *data, size_t bytes)
{
	if (!ram_contains(zone, address) || bytes > PAGE_BYTES - address.value % PAGE_BYTES)
		return ALCOVE_ERR_INVALID;
	lock_take(&zone->memory_lock);
	struct extent page = fill_locked(zone, address, false);

	if (page.is_mapped)
		physical_write(page.frame + (address.value & (page.bytes - 1)), data, bytes);
	lock_release(&zone->memory_lock);
	return page.is_mapped ? ALCOVE_OK : ALCOVE_ERR_NO_MEMORY;
}

enum alcove_status ram_grant(struct zone *zone, struct alcove_zone_grant *request)
{
	gpa_t address = GPA(request->address);

	if (!ram_contains(zone, address) || (request->flags & ~ALCOVE_GRANT_LARGE) ||
	    request->reserved)
		return ALCOVE_ERR_INVALID;
	lock_take(&zone->memory_lock);
	struct extent page = fill_locked(zone, address, request->flags & ALCOVE_GRANT_LARGE);
	bool is_granted = page.is_mapped && dom0_memory_grant(page.frame, page.bytes);

	lock_release(&zone->memory_lock);
	if (!is_granted)
		return ALCOVE_ERR_NO_MEMORY;
	request->address = align_down(address.value, page.bytes);
	request->frame = page.frame;
	request->bytes = page.bytes;
	return ALCOVE_OK;
}

bool ram_release_some(struct zone *zone)
{
	lock_take(&zone->memory_lock);
	uint64_t at = zone->released_up_to.value;

	for (unsigned cost = 0; at < ram_end(zone) && cost < RELEASE_STEP_BUDGET; cost++) {
		struct extent page = page_table_lookup(&zone->nested, at);

		if (page.is_mapped) {
			dom0_memory_revoke(page.frame, page.bytes);
			pool_retire(zone->slot, page.frame, page.bytes);
			shared_add(&zone->resident_bytes, -page.bytes);
			cost += page.bytes > PAGE_BYTES ? LARGE_PAGE_RELEASE_COST : 0;
		}
		at = align_down(at, page.bytes) + page.bytes;
		if (page.bytes == PAGE_BYTES && at % LARGE_PAGE_BYTES == 0)
			page_table_prune(&zone->nested, at - 1);
	}
	zone->released_up_to = GPA(at);
	lock_release(&zone->memory_lock);
	return at >= ram_end(zone);
}
