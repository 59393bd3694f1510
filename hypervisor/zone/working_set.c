#include "zone/working_set.h"

#include "machine/machine.h"
#include "memory/pool.h"
#include "zone/ram.h"

#define PAGES_PER_STEP 256

#define MAX_SPARES 64
/* Spares split up large pages, so one template's take no more than this share of the pool. */
#define POOL_PARTS 8

/*
 * One spare lies at hand, so that starts that come one by one write to none. The rest make a stack,
 * in which each but the lowest has the next one's address as its first word.
 */
struct working_page {
	uint64_t number : 55;
	uint64_t is_read_only : 1;
	uint64_t stacked : 8;
	phys_t at_hand, top; /* or 0 */
	uint64_t first_word;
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

static void push_spare(struct working_page *page, phys_t frame)
{
	uint64_t *window = window_open(frame, PAGE_BYTES);

	if (page->at_hand && page->stacked++) {
		page->first_word = *window;
		*window = page->top;
	}
	/* Which of its lines are cached would tell the next zone what this one did. */
	cache_flush_page(window);
	window_close(window);
	*(page->at_hand ? &page->top : &page->at_hand) = frame;
}

/* 0 if there is none. */
static phys_t pop_spare(struct working_page *page)
{
	phys_t *place = page->at_hand ? &page->at_hand : &page->top, frame = *place;
	bool is_stacked = frame && place == &page->top;

	*place = 0;
	if (frame && pool_is_poisoned(frame, PAGE_BYTES)) {
		/* Those below it are lost with it, since it has their address. */
		if (is_stacked)
			page->stacked = 0;
		return 0;
	}
	if (is_stacked && --page->stacked) {
		uint64_t *window = window_open(frame, PAGE_BYTES);

		page->top = *window;
		*window = page->first_word;
		window_close(window);
	}
	return frame;
}

/* A page that cannot be had now is left to its first touch. */
static void prefill_page(struct zone *copy, struct working_page *page)
{
	/* The reserve, which spares are part of, is for pages that are needed. */
	if (pool_is_low())
		return;

	phys_t spare = pop_spare(page);

	if (!ram_prefill_locked(copy, address_of(page), page->is_read_only, spare) && spare)
		push_spare(page, spare);
}

bool working_set_prefill(struct zone *copy)
{
	return take_step(copy, &copy->prefilled, prefill_page);
}

static void hand_back_page(struct zone *copy, struct working_page *page)
{
	struct extent mapped = page_table_lookup(&copy->nested, address_of(page).value);
	uint64_t set_bytes = (uint64_t)zone_first_template(copy)->working_set.count * PAGE_BYTES;
	unsigned spares = page->stacked + !!page->at_hand;
	bool has_enough =
		spares == MAX_SPARES || spares * set_bytes > pool_most_bytes() / POOL_PARTS;

	if (!mapped.is_mapped || !mapped.is_read_only)
		return;
	page_table_unmap(&copy->nested, address_of(page).value, PAGE_BYTES);
	shared_add(&copy->resident_bytes, -PAGE_BYTES);
	if (has_enough || pool_is_poisoned(mapped.frame, PAGE_BYTES)) {
		pool_retire(copy->slot, mapped.frame, PAGE_BYTES);
		return;
	}
	pool_keep_as_spare(copy->slot, mapped.frame);
	push_spare(page, mapped.frame);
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
		*page_at(set, set->count++) = (struct working_page){
			.number = address.value / PAGE_BYTES, .is_read_only = is_read_only};
	lock_release(&set->lock);
}

bool working_set_drop_spares(struct zone *template)
{
	struct working_set *set = &template->working_set;
	bool had_spares = false;

	lock_take(&set->lock);
	for (unsigned i = 0; i < set->count; i++) {
		phys_t spare = pop_spare(page_at(set, i));

		if (!spare)
			continue;
		pool_adopt_spare(template->slot, spare);
		pool_retire(template->slot, spare, PAGE_BYTES);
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
