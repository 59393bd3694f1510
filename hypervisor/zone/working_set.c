#include "zone/working_set.h"

#include "machine/machine.h"
#include "memory/pool.h"
#include "zone/ram.h"

#define PAGES_PER_STEP 256

struct working_page {
	uint64_t number : 63;
	uint64_t is_read_only : 1;
	phys_t spare; /* or 0 */
};

#define PAGES_PER_BLOCK (PAGE_BYTES / sizeof(struct working_page))

static struct working_page *page_at(const struct working_set *set, unsigned index)
{
	return &set->blocks[index / PAGES_PER_BLOCK][index % PAGES_PER_BLOCK];
}

static gpa_t address_of(const struct working_page *page)
{
	return GPA((uint64_t)page->number * PAGE_BYTES);
}

static bool take_step(struct zone *copy, unsigned *done,
		      void (*visit)(struct zone *copy, struct working_page *page))
{
	struct working_set *set = &zone_first_template(copy)->working_set;

	lock_take(&set->lock);
	for (unsigned i = 0; i < PAGES_PER_STEP && *done < set->count; i++)
		visit(copy, page_at(set, (*done)++));
	bool is_finished = *done == set->count;

	lock_release(&set->lock);
	return is_finished;
}

/* A page that cannot be had now is left to its first touch. */
static void prefill_page(struct zone *copy, struct working_page *page)
{
	if (ram_prefill_locked(copy, address_of(page), page->is_read_only, page->spare))
		page->spare = 0;
}

bool working_set_prefill(struct zone *copy)
{
	return take_step(copy, &copy->prefilled, prefill_page);
}

static void hand_back_page(struct zone *copy, struct working_page *page)
{
	struct extent mapped = page_table_lookup(&copy->nested, address_of(page).value);

	if (page->spare || !mapped.is_mapped || !mapped.is_read_only)
		return;
	page_table_unmap(&copy->nested, address_of(page).value, PAGE_BYTES);
	shared_add(&copy->resident_bytes, -PAGE_BYTES);

	/* Which of its lines are cached would tell the next zone what this one did. */
	void *window = window_open(mapped.frame, PAGE_BYTES);

	cache_flush_page(window);
	window_close(window);
	pool_keep_as_spare(copy->slot, mapped.frame);
	page->spare = mapped.frame;
}

bool working_set_hand_back(struct zone *copy)
{
	return take_step(copy, &copy->handed_back, hand_back_page);
}

void working_set_learn(struct zone *warm_up, gpa_t address, bool is_read_only)
{
	struct working_set *set = &warm_up->source->working_set;

	lock_take(&set->lock);
	unsigned block = set->count / PAGES_PER_BLOCK;

	if (block < WORKING_SET_BLOCKS && !set->blocks[block])
		set->blocks[block] = heap_alloc_page(HEAP_FOR_ZONE);
	if (block < WORKING_SET_BLOCKS && set->blocks[block])
		*page_at(set, set->count++) =
			(struct working_page){address.value / PAGE_BYTES, is_read_only, 0};
	lock_release(&set->lock);
}

bool working_set_drop_spares(struct zone *template)
{
	struct working_set *set = &template->working_set;
	bool had_spares = false;

	lock_take(&set->lock);
	for (unsigned i = 0; i < set->count; i++) {
		struct working_page *page = page_at(set, i);

		if (!page->spare)
			continue;
		pool_adopt_spare(template->slot, page->spare);
		pool_retire(template->slot, page->spare, PAGE_BYTES);
		page->spare = 0;
		had_spares = true;
	}
	lock_release(&set->lock);
	return had_spares;
}

void working_set_free(struct working_set *set)
{
	for (unsigned i = 0; i < WORKING_SET_BLOCKS; i++)
		heap_free_page(set->blocks[i]);
}
