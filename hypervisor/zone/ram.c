#include "zone/ram.h"

#include "base/counters.h"
#include "dom0/memory.h"
#include "machine/machine.h"
#include "memory/physical.h"
#include "memory/pool.h"
#include "silicon/speculation.h"

/* Roughly in pages looked up. */
#define STEP_BUDGET 2048
#define PAGE_COPY_COST 8
#define MAX_EAGER_BYTES (32 * MIB)
/* More than a start takes, so that an idle zone gets only what it touches. */
#define FAULTS_OF_A_BUSY_ZONE 512
#define CLUSTER_BYTES (16 * PAGE_BYTES)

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

/*
 * What the first of a zone and its templates has there, as far as last, which is left out. It is a
 * large page or a large gap only if all of that is alike. A read-only page is its template's.
 */
static struct extent look_through(const struct zone *zone, const struct zone *last, gpa_t address)
{
	uint64_t bytes = LARGE_PAGE_BYTES;

	for (; zone != last; zone = zone->source) {
		struct extent page = page_table_lookup(&zone->nested, address.value);
		uint64_t offset = address.value & (page.bytes - 1);

		bytes = min_u64(bytes, page.bytes);
		if (page.is_mapped && !page.is_read_only)
			return (struct extent){true, page.frame + align_down(offset, bytes), bytes,
					       false};
	}
	return (struct extent){.bytes = bytes};
}

/* Stops the zone that needs the frame, if it is poisoned. */
static bool can_read(struct zone *zone, phys_t frame, uint64_t bytes)
{
	if (!pool_is_poisoned(frame, bytes))
		return true;
	zone_stop(zone, ALCOVE_STOP_MEMORY_ERROR);
	return false;
}

/* It starts as a copy of that part of the original, unless that is a gap. */
static phys_t new_frame(struct zone *zone, gpa_t address, uint64_t bytes, struct extent original)
{
	phys_t source = original.frame + align_down(address.value & (original.bytes - 1), bytes);

	if (original.is_mapped && !can_read(zone, source, bytes))
		return 0;

	phys_t frame = pool_alloc(zone->slot, bytes);

	if (frame && original.is_mapped)
		physical_copy(frame, source, bytes);
	if (frame)
		counter_add(original.is_mapped ? ALCOVE_COUNT_BYTES_COPIED
					       : ALCOVE_COUNT_BYTES_FRESH,
			    bytes);
	return frame;
}

/* Maps the page that is described: a spare if it names a frame, or else a new one. */
static struct extent map_page(struct zone *zone, gpa_t address, struct extent page,
			      struct extent original)
{
	uint64_t *entry = page_table_reserve(&zone->nested, address.value, page.bytes);

	if (!entry)
		return page;
	if (page.frame) {
		pool_adopt_spare(zone->slot, page.frame);
		counter_add(ALCOVE_COUNT_BYTES_REUSED, page.bytes);
	} else {
		page.frame = new_frame(zone, address, page.bytes, original);
	}
	page.is_mapped = page.frame;
	if (page.is_mapped) {
		page_table_commit(&zone->nested, entry, page, MEMORY_ZONE_RAM);
		shared_add(&zone->resident_bytes, page.bytes);
	}
	return page;
}

static bool has_room_for_large_page(const struct zone *zone, gpa_t address, struct extent gap,
				    struct extent original)
{
	return !(defences.used & ALCOVE_DEFENCE_SMALL_PAGES) && gap.bytes >= LARGE_PAGE_BYTES &&
	       original.bytes == LARGE_PAGE_BYTES &&
	       ram_contains(zone, GPA(address.value | (LARGE_PAGE_BYTES - 1)));
}

enum need {
	NEED_READ,
	NEED_WRITE,
	NEED_LARGE_PAGE
};

/* A kernel that has only just booted uses little of its large pages. A workload filled its own. */
static bool wants_large_page(const struct zone *zone, gpa_t address, struct extent original,
			     enum need need)
{
	if (original.is_mapped)
		return zone->source->original &&
		       look_through(zone->source, zone->source->source, address).is_mapped;
	return need == NEED_LARGE_PAGE || is_growing_into(zone, address);
}

/* A zone that takes one blank page after another gets the rest of the cluster with no exits. */
static void fill_cluster(struct zone *zone, gpa_t address)
{
	uint64_t start = align_down(address.value, CLUSTER_BYTES);

	if (zone->is_warm_up || zone->faults < FAULTS_OF_A_BUSY_ZONE ||
	    page_table_population(&zone->nested, start) < CLUSTER_BYTES / PAGE_BYTES)
		return;
	for (gpa_t at = GPA(start); at.value < start + CLUSTER_BYTES; at.value += PAGE_BYTES) {
		if (ram_contains(zone, at) && !pool_is_low() &&
		    !page_table_lookup(&zone->nested, at.value).is_mapped &&
		    !look_through(zone->source, NULL, at).is_mapped)
			map_page(zone, at, (struct extent){.bytes = PAGE_BYTES},
				 (struct extent){.bytes = PAGE_BYTES});
	}
}

static struct extent fill_gap(struct zone *zone, gpa_t address, struct extent gap, enum need need)
{
	struct extent page = {0}, original = look_through(zone->source, NULL, address);
	bool is_from_reserve = pool_is_low();

	/* A warm-up copy takes small pages, and starts each read-only, to show exactly what it
	 * uses. */
	if (!zone->is_warm_up && !is_from_reserve &&
	    has_room_for_large_page(zone, address, gap, original) &&
	    wants_large_page(zone, address, original, need))
		page = map_page(zone, address, (struct extent){.bytes = LARGE_PAGE_BYTES},
				original);
	if (!page.is_mapped)
		page = map_page(
			zone, address,
			(struct extent){.bytes = PAGE_BYTES,
					.is_read_only = zone->is_warm_up && need == NEED_READ},
			original);
	if (page.is_mapped && page.bytes == PAGE_BYTES && !original.is_mapped)
		fill_cluster(zone, address);
	shared_add(&zone->faults, page.is_mapped);
	if (page.is_mapped && is_from_reserve)
		shared_add(&zone->overdraft_bytes, page.bytes);
	else if (page.is_mapped)
		shared_store(&zone->overdraft_bytes, 0);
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

	return !look_through(copy->source, zone_first_template(copy), address).is_mapped &&
	       !page_table_lookup(&copy->nested, address.value).is_mapped &&
	       map_page(copy, address, page, look_through(copy->source, NULL, address)).is_mapped;
}

/* Returns how much it has dealt with from that address on, or 0 if memory is short. */
static uint64_t clone_page(struct zone *clone, gpa_t address, struct extent original)
{
	struct extent gap = page_table_lookup(&clone->nested, address.value), page = {0};

	if (!original.is_mapped)
		return original.bytes - address.value % original.bytes;
	if (gap.is_mapped)
		return PAGE_BYTES;
	/* The reserve is for zones that run. */
	if (pool_is_low())
		return 0;
	if (has_room_for_large_page(clone, address, gap, original))
		page = map_page(clone, address, (struct extent){.bytes = LARGE_PAGE_BYTES},
				original);
	if (!page.is_mapped)
		page = map_page(clone, address, (struct extent){.bytes = PAGE_BYTES}, original);
	return page.is_mapped ? page.bytes - address.value % page.bytes : 0;
}

static enum alcove_status clone_some(struct zone *clone, struct zone *original)
{
	gpa_t *at = &clone->cloned_up_to;
	uint64_t done = PAGE_BYTES;

	lock_take(&original->memory_lock);
	for (uint64_t cost = 0; done && cost < STEP_BUDGET && at->value < ram_end(clone).value;) {
		struct extent page = look_through(original, clone->source, *at);

		done = clone_page(clone, *at, page);
		at->value += done;
		cost += page.is_mapped ? done / PAGE_BYTES * PAGE_COPY_COST : 1;
	}
	lock_release(&original->memory_lock);
	return done ? ALCOVE_ERR_AGAIN : ALCOVE_ERR_NO_MEMORY;
}

/* A fault costs far more than copying a small page, but not than copying a large one. */
static void copy_some_small_pages(struct zone *copy)
{
	gpa_t *at = &copy->cloned_up_to;

	for (uint64_t cost = 0; cost < STEP_BUDGET && at->value < ram_end(copy).value; cost++) {
		struct extent page = look_through(copy->source, copy->source->source, *at);

		if (page.is_mapped && page.bytes == PAGE_BYTES) {
			if (copy->resident_bytes >= MAX_EAGER_BYTES || !clone_page(copy, *at, page))
				*at = ram_end(copy);
			cost += PAGE_COPY_COST;
		}
		at->value += page.bytes;
	}
}

enum alcove_status ram_prefill(struct zone *zone)
{
	/* A finished clone must not keep its original busy, and so from being destroyed. */
	bool needs_original = zone->original && !shared_load(&zone->is_cloned);
	struct zone *original = needs_original ? zone_get(zone->original) : NULL;
	enum alcove_status status = ALCOVE_ERR_AGAIN;

	lock_take(&zone->memory_lock);

	bool has_more_to_copy = zone->cloned_up_to.value < ram_end(zone).value;

	shared_store(&zone->is_cloned, !has_more_to_copy);
	if (has_more_to_copy && zone->original)
		status = original ? clone_some(zone, original) : ALCOVE_ERR_NOT_FOUND;
	else if (has_more_to_copy && zone->source && zone->source->original)
		copy_some_small_pages(zone);
	else if (!zone->source || working_set_prefill(zone))
		status = ALCOVE_OK;
	lock_release(&zone->memory_lock);
	if (original)
		zone_put(original);
	return zone->source || zone->original ? status : ALCOVE_ERR_STATE;
}

enum alcove_status ram_read(struct zone *zone, struct alcove_zone_read *request)
{
	uint64_t at = request->address, room = request->bytes;

	if ((at | room) % PAGE_BYTES || !room || room > LARGE_PAGE_BYTES)
		return ALCOVE_ERR_INVALID;
	if (!dom0_memory_is_ram(request->buffer, room))
		return ALCOVE_ERR_ADDRESS;
	request->bytes = 0;

	bool is_readable = true;

	lock_take(&zone->memory_lock);
	for (unsigned cost = 0; cost < STEP_BUDGET && at < ram_end(zone).value; cost++) {
		struct extent page = look_through(zone, NULL, GPA(at));
		uint64_t offset = at % page.bytes, bytes = page.bytes - offset;

		if (request->bytes == room || (request->bytes && !page.is_mapped))
			break;
		is_readable = !page.is_mapped || can_read(zone, page.frame, page.bytes);
		if (!is_readable)
			break;
		if (page.is_mapped) {
			bytes = min_u64(bytes, room - request->bytes);
			physical_copy(request->buffer + request->bytes, page.frame + offset, bytes);
			request->bytes += bytes;
		}
		at += bytes;
	}
	lock_release(&zone->memory_lock);
	request->address = at - request->bytes;
	return is_readable ? ALCOVE_OK : ALCOVE_ERR_STATE;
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

	if (page.is_mapped)
		dom0_memory_grant(page.frame, page.bytes);
	lock_release(&zone->memory_lock);
	if (!page.is_mapped)
		return ALCOVE_ERR_NO_MEMORY;
	request->address = align_down(address.value, page.bytes);
	request->frame = page.frame;
	request->bytes = page.bytes;
	return ALCOVE_OK;
}
