#include "zone/ram.h"

#include "base/counters.h"
#include "dom0/memory.h"
#include "machine/machine.h"
#include "memory/physical.h"
#include "memory/pool.h"
#include "silicon/speculation.h"

#define DEVICE_WINDOW_BYTES (ALCOVE_DEVICE_WINDOW_END - ALCOVE_DEVICE_WINDOW_START)

gpa_t ram_end(const struct zone *zone)
{
	bool skips_window = zone->memory_bytes > ALCOVE_DEVICE_WINDOW_START;

	return GPA(zone->memory_bytes + (skips_window ? DEVICE_WINDOW_BYTES : 0));
}

bool ram_contains(const struct zone *zone, gpa_t address)
{
	return address.value < ram_end(zone).value && (address.value < ALCOVE_DEVICE_WINDOW_START ||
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

/* What the zone's template has there. Without one, it is all a gap. */
static struct extent original_of(const struct zone *zone, gpa_t address)
{
	if (!zone->source)
		return (struct extent){.bytes = LARGE_PAGE_BYTES};
	return page_table_lookup(&zone->source->nested, address.value);
}

static phys_t new_frame(const struct zone *zone, gpa_t address, uint64_t bytes)
{
	struct extent original = original_of(zone, address);
	phys_t frame = pool_alloc(zone->slot, bytes);
	uint64_t offset = align_down(address.value & (original.bytes - 1), PAGE_BYTES);

	if (frame && original.is_mapped)
		physical_copy(frame, original.frame + offset, PAGE_BYTES);
	if (frame)
		counter_add(original.is_mapped ? ALCOVE_COUNT_BYTES_COPIED
					       : ALCOVE_COUNT_BYTES_FRESH,
			    bytes);
	return frame;
}

/* Maps the page that is described: a spare if it names a frame, or else a new one. */
static struct extent map_page(struct zone *zone, gpa_t address, struct extent page)
{
	uint64_t *entry = page_table_reserve(&zone->nested, address.value, page.bytes);

	if (!entry)
		return page;
	if (page.frame) {
		pool_adopt_spare(zone->slot, page.frame);
		counter_add(ALCOVE_COUNT_BYTES_REUSED, page.bytes);
	} else {
		page.frame = new_frame(zone, address, page.bytes);
	}
	page.is_mapped = page.frame;
	if (page.is_mapped) {
		page_table_commit(&zone->nested, entry, page, MEMORY_ZONE_RAM);
		shared_add(&zone->resident_bytes, page.bytes);
	}
	return page;
}

static bool has_room_for_large_page(const struct zone *zone, gpa_t address, struct extent gap)
{
	struct extent original = original_of(zone, address);

	return !(defences.used & ALCOVE_DEFENCE_SMALL_PAGES) && gap.bytes >= LARGE_PAGE_BYTES &&
	       !original.is_mapped && original.bytes >= LARGE_PAGE_BYTES &&
	       ram_contains(zone, GPA(address.value | (LARGE_PAGE_BYTES - 1)));
}

enum need {
	NEED_READ,
	NEED_WRITE,
	NEED_LARGE_PAGE
};

static struct extent fill_gap(struct zone *zone, gpa_t address, struct extent gap, enum need need)
{
	struct extent page = {0};
	bool is_from_reserve = pool_is_low();

	/* A warm-up copy takes small pages, and starts each read-only, to show exactly what it
	 * uses. */
	if (!zone->is_warm_up && !is_from_reserve && has_room_for_large_page(zone, address, gap) &&
	    (need == NEED_LARGE_PAGE || is_growing_into(zone, address)))
		page = map_page(zone, address, (struct extent){.bytes = LARGE_PAGE_BYTES});
	if (!page.is_mapped)
		page = map_page(
			zone, address,
			(struct extent){.bytes = PAGE_BYTES,
					.is_read_only = zone->is_warm_up && need == NEED_READ});
	shared_add(&zone->faults, page.is_mapped);
	if (!is_from_reserve)
		shared_store(&zone->overdraft_bytes, 0);
	else if (page.is_mapped)
		shared_add(&zone->overdraft_bytes, page.bytes);
	return page;
}

/* The page itself is never refused, since dom0 may be the one who touches it, under any lock. */
bool ram_is_overdrawn(const struct zone *zone)
{
	return shared_load(&zone->overdraft_bytes) > pool_overdraft_bytes() && pool_is_low();
}

static struct extent fill_locked(struct zone *zone, gpa_t address, enum need need)
{
	struct extent page = page_table_lookup(&zone->nested, address.value);

	if (!page.is_mapped)
		return fill_gap(zone, address, page, need);
	/*
	 * Also for a read: a page walk that sets accessed bits may be reported as one. No flush is
	 * needed, since a CPU that faults on a stale entry drops it.
	 */
	if (page.is_read_only) {
		page.is_read_only = false;
		page_table_commit(&zone->nested,
				  page_table_reserve(&zone->nested, address.value, page.bytes),
				  page, MEMORY_ZONE_RAM);
	}
	return page;
}

bool ram_fill(struct zone *zone, gpa_t address, bool is_write)
{
	lock_take(&zone->memory_lock);
	struct extent page = fill_locked(zone, address, is_write ? NEED_WRITE : NEED_READ);

	lock_release(&zone->memory_lock);
	return page.is_mapped;
}

bool ram_prefill_locked(struct zone *copy, gpa_t address, bool is_read_only, phys_t spare)
{
	struct extent page = {.frame = spare, .bytes = PAGE_BYTES, .is_read_only = is_read_only};

	return !page_table_lookup(&copy->nested, address.value).is_mapped &&
	       map_page(copy, address, page).is_mapped;
}

enum alcove_status ram_prefill(struct zone *zone)
{
	if (!zone->source)
		return ALCOVE_ERR_STATE;
	lock_take(&zone->memory_lock);
	bool is_finished = working_set_prefill(zone);

	lock_release(&zone->memory_lock);
	return is_finished ? ALCOVE_OK : ALCOVE_ERR_AGAIN;
}

enum alcove_status ram_write(struct zone *zone, gpa_t address, const void *data, size_t bytes)
{
	if (!ram_contains(zone, address) || bytes > PAGE_BYTES - address.value % PAGE_BYTES)
		return ALCOVE_ERR_INVALID;
	lock_take(&zone->memory_lock);
	struct extent page = fill_locked(zone, address, NEED_WRITE);

	if (page.is_mapped)
		physical_write(page.frame + (address.value & (page.bytes - 1)), data, bytes);
	lock_release(&zone->memory_lock);
	return page.is_mapped ? ALCOVE_OK : ALCOVE_ERR_NO_MEMORY;
}

static uint8_t swap_byte(phys_t address, uint8_t byte)
{
	uint8_t *window = window_open(align_down(address, PAGE_BYTES), PAGE_BYTES);
	uint8_t old = window[address % PAGE_BYTES];

	window[address % PAGE_BYTES] = byte;
	window_close(window);
	return old;
}

bool ram_swap_byte(struct zone *zone, gpa_t address, uint8_t *byte)
{
	if (!ram_contains(zone, address))
		return false;
	lock_take(&zone->memory_lock);
	struct extent page = fill_locked(zone, address, NEED_WRITE);

	if (page.is_mapped)
		*byte = swap_byte(page.frame + (address.value & (page.bytes - 1)), *byte);
	lock_release(&zone->memory_lock);
	return page.is_mapped;
}

enum alcove_status ram_grant(struct zone *zone, struct alcove_zone_grant *request)
{
	gpa_t address = GPA(request->address);

	if (!ram_contains(zone, address) || (request->flags & ~ALCOVE_GRANT_LARGE) ||
	    request->reserved)
		return ALCOVE_ERR_INVALID;
	lock_take(&zone->memory_lock);
	struct extent page = fill_locked(
		zone, address, request->flags & ALCOVE_GRANT_LARGE ? NEED_LARGE_PAGE : NEED_WRITE);
	bool is_granted = page.is_mapped && dom0_memory_grant(page.frame, page.bytes);

	lock_release(&zone->memory_lock);
	if (!is_granted)
		return ALCOVE_ERR_NO_MEMORY;
	request->address = align_down(address.value, page.bytes);
	request->frame = page.frame;
	request->bytes = page.bytes;
	return ALCOVE_OK;
}
