#include "zone/release.h"

#include "dom0/memory.h"
#include "memory/pool.h"
#include "zone/ram.h"

/* Roughly in small pages visited. */
#define STEP_BUDGET 2048
#define LARGE_PAGE_COST 64

typedef void page_visitor(struct zone *zone, gpa_t address, struct extent page);

/* Visits the pages that lie wholly between *cursor and end. True once it has reached the end. */
static bool visit_some(struct zone *zone, gpa_t *cursor, uint64_t end, page_visitor *visit)
{
	for (unsigned cost = 0; cursor->value < end && cost < STEP_BUDGET; cost++) {
		struct extent page = page_table_lookup(&zone->nested, cursor->value);
		uint64_t start = align_down(cursor->value, page.bytes);

		if (page.is_mapped && start == cursor->value && page.bytes <= end - start) {
			visit(zone, *cursor, page);
			cost += page.bytes > PAGE_BYTES ? LARGE_PAGE_COST : 0;
		}
		*cursor = GPA(min_u64(start + page.bytes, end));
	}
	return cursor->value == end;
}

static void revoke_page(struct zone *zone, gpa_t address, struct extent page)
{
	(void)zone;
	(void)address;
	dom0_memory_revoke(page.frame, page.bytes);
}

static void release_page(struct zone *zone, gpa_t address, struct extent page)
{
	page_table_unmap(&zone->nested, address.value, page.bytes);
	dom0_memory_revoke(page.frame, page.bytes);
	pool_retire(zone->slot, page.frame, page.bytes);
	shared_add(&zone->resident_bytes, -page.bytes);
}

static void learn_and_release_page(struct zone *zone, gpa_t address, struct extent page)
{
	if (page.bytes == PAGE_BYTES)
		working_set_learn(zone, address, page.is_read_only);
	release_page(zone, address, page);
}

/* Tables go as the walk leaves them behind, so that the last step has little to free. */
static bool release_pages_and_tables(struct zone *zone)
{
	uint64_t at = align_down(zone->released_up_to.value, LARGE_PAGE_BYTES);
	bool is_finished = visit_some(zone, &zone->released_up_to, ram_end(zone).value,
				      zone->is_warm_up ? learn_and_release_page : release_page);

	while (at < align_down(zone->released_up_to.value, LARGE_PAGE_BYTES)) {
		uint64_t gap_bytes = page_table_lookup(&zone->nested, at).bytes;

		page_table_prune(&zone->nested, at);
		at = align_up(at + 1, max_u64(gap_bytes, LARGE_PAGE_BYTES));
	}
	return is_finished;
}

bool release_all(struct zone *zone)
{
	lock_take(&zone->memory_lock);
	bool is_finished = !working_set_drop_spares(zone) &&
			   (!zone->source || zone->is_warm_up || working_set_hand_back(zone)) &&
			   release_pages_and_tables(zone);

	lock_release(&zone->memory_lock);
	return is_finished;
}

bool release_grants(struct zone *zone)
{
	lock_take(&zone->memory_lock);
	bool is_finished = visit_some(zone, &zone->revoked_up_to, ram_end(zone).value, revoke_page);

	lock_release(&zone->memory_lock);
	tlb_new_epoch();
	return is_finished;
}

/* The tables stay: a running vCPU may be walking them. */
enum alcove_status release_range(struct zone *zone, struct alcove_zone_discard *request)
{
	gpa_t cursor = GPA(request->address);
	uint64_t limit = ram_end(zone).value;

	if ((request->address | request->bytes) % PAGE_BYTES || request->address > limit ||
	    request->bytes > limit - request->address)
		return ALCOVE_ERR_INVALID;
	lock_take(&zone->memory_lock);
	visit_some(zone, &cursor, request->address + request->bytes, release_page);
	/* The zone runs on, and must not see an old page beside a new one. */
	tlb_new_epoch();
	lock_release(&zone->memory_lock);
	request->bytes -= cursor.value - request->address;
	request->address = cursor.value;
	return ALCOVE_OK;
}
