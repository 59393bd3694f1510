#include "memory/pool.h"

#include "base/lock.h"
#include "base/log.h"
#include "machine/machine.h"
#include "memory/heap.h"
#include "memory/physical.h"
#include "memory/tlb.h"

#define STOCK_FRAMES 64
#define STOCK_BYTES (STOCK_FRAMES * PAGE_BYTES)

enum frame_state {
	FRAME_FREE,
	FRAME_STOCKED,
	FRAME_ARRIVING, /* clear, but maybe still in some TLB of dom0's */
	FRAME_RETIRED,
	FRAME_CLEARING,
	FRAME_SPARE,
	FRAME_OWNED, /* plus the owner's slot */
};

struct block {
	phys_t base;
	uint64_t other_entry;
	struct block *next, **link; /* in its node's whole or partial, while it has free frames */
	struct block *next_retired;
	uint64_t retired_epoch; /* not 0 while it is in the retired queue */
	bool is_lent;		/* atomic, like the next */
	bool has_poison;
	uint8_t node;
	uint16_t free_count;
	uint16_t cursor;
	uint64_t poisoned[PAGES_PER_LARGE_PAGE / 64]; /* atomic */
	uint16_t state[PAGES_PER_LARGE_PAGE]; /* a stocked frame's is atomic, and needs no lock */
};

/* Free frames that one CPU hands out without the lock. They count as owned. */
static struct stock {
	_Alignas(CACHE_LINE_BYTES) uint64_t frames; /* atomic: a bit for each, from the first on */
	struct block *block; /* only that CPU changes these two, under the lock */
	unsigned first;
} stocks[MAX_CPUS];

/* Every hypercall or first touch reads it, so it shares no cache line with what often changes. */
static struct {
	_Alignas(CACHE_LINE_BYTES) struct ranges ranges;
	struct block *blocks;
	uint64_t most_bytes;
	bool is_low; /* atomic; the rest is fixed at boot */
} ram;

static struct {
	struct lock lock; /* the rest, and every block */
	struct node {
		struct block *whole, *partial;
		unsigned whole_count;
	} nodes[ALCOVE_MAX_NODES];
	struct block *oldest_retired, **retired_tail;
	/* None is less than the one before. They are also read without the lock. */
	uint64_t owned_bytes, lent_bytes, limit_bytes;
	bool has_stocks;
} pool;

static void set_free_count(struct block *block, unsigned free_count)
{
	struct node *node = &pool.nodes[block->node];
	struct block **list = free_count == PAGES_PER_LARGE_PAGE ? &node->whole : &node->partial;

	if (block->free_count) {
		*block->link = block->next;
		if (block->next)
			block->next->link = block->link;
	}
	node->whole_count += (list == &node->whole) - (block->free_count == PAGES_PER_LARGE_PAGE);
	block->free_count = free_count;
	if (!free_count)
		return;
	block->next = *list;
	block->link = list;
	if (block->next)
		block->next->link = &block->next;
	*list = block;
}

static void free_frames(struct block *block, unsigned count)
{
	if (block->has_poison)
		shared_add(&pool.owned_bytes, count * PAGE_BYTES);
	else
		set_free_count(block, block->free_count + count);
}

static void empty_stocks(void)
{
	for (unsigned i = 0; pool.has_stocks && i < cpu_count; i++) {
		struct stock *stock = &stocks[i];

		for (uint64_t left = shared_swap(&stock->frames, 0); left; left &= left - 1) {
			stock->block->state[stock->first + __builtin_ctzll(left)] = FRAME_FREE;
			shared_add(&pool.owned_bytes, -PAGE_BYTES);
			free_frames(stock->block, 1);
		}
	}
	pool.has_stocks = false;
}

static uint64_t unowned_bytes(void)
{
	uint64_t limit_bytes = shared_load(&pool.limit_bytes);

	return limit_bytes - min_u64(shared_load(&pool.owned_bytes), limit_bytes);
}

/* Near the reserve there are no stocks, so that the rules for shortages count every frame. */
static bool can_spare_stocks(void)
{
	return unowned_bytes() >=
	       ALCOVE_RESERVE_BYTES(ram.most_bytes) + 2 * cpu_count * STOCK_BYTES;
}

static void unlock_pool(void)
{
	if (!can_spare_stocks())
		empty_stocks();

	bool is_low = unowned_bytes() < ALCOVE_RESERVE_BYTES(ram.most_bytes);

	if (is_low != pool_is_low())
		shared_store(&ram.is_low, is_low);
	lock_release(&pool.lock);
}

void pool_init(const struct ranges *all_ram, uint64_t most_bytes)
{
	memset(&ram, 0, sizeof(ram));
	memset(&pool, 0, sizeof(pool));
	memset(stocks, 0, sizeof(stocks));
	for (size_t i = 0; i < all_ram->count; i++) {
		/* From the second block on, so that 0 can stand for none. */
		phys_t start = align_up(all_ram->at[i].start ?: 1, LARGE_PAGE_BYTES);
		phys_t end = align_down(all_ram->at[i].end, LARGE_PAGE_BYTES);

		if (start < end)
			ranges_add(&ram.ranges, (struct range){start, end});
	}
	ram.blocks = heap_take(ranges_bytes(&ram.ranges) / LARGE_PAGE_BYTES * sizeof(struct block),
			       PAGE_BYTES);
	ram.most_bytes = pool.limit_bytes = most_bytes;
	pool.retired_tail = &pool.oldest_retired;
}

uint64_t pool_most_bytes(void)
{
	return ram.most_bytes;
}

uint64_t pool_lent_bytes(void)
{
	return shared_load(&pool.lent_bytes);
}

/* NULL if the address is in no block. */
static struct block *block_of(phys_t address)
{
	struct block *first = ram.blocks;

	for (size_t i = 0; i < ram.ranges.count; i++) {
		struct range range = ram.ranges.at[i];

		if (address >= range.start && address < range.end)
			return first + (address - range.start) / LARGE_PAGE_BYTES;
		first += range_bytes(range) / LARGE_PAGE_BYTES;
	}
	return NULL;
}

static struct block *lent_block_of(phys_t frame)
{
	struct block *block = block_of(frame);

	INVARIANT(block && shared_load(&block->is_lent));
	return block;
}

bool pool_may_be_lent(phys_t address)
{
	return block_of(address);
}

bool pool_is_lent(phys_t address)
{
	const struct block *block = block_of(address);

	return block && shared_load(&block->is_lent);
}

uint64_t *pool_other_entry(phys_t address)
{
	struct block *block = block_of(address);

	return block && address % LARGE_PAGE_BYTES == 0 ? &block->other_entry : NULL;
}

bool pool_can_grow(void)
{
	return shared_load(&pool.limit_bytes) > pool_lent_bytes();
}

/* Negative while the reserve is not all lent. */
static int64_t bytes_beyond_reserve(void)
{
	return (int64_t)(pool.lent_bytes - pool.owned_bytes - ALCOVE_RESERVE_BYTES(ram.most_bytes));
}

static int32_t blocks_at_hand(unsigned node)
{
	int64_t in_all = bytes_beyond_reserve() / (int64_t)LARGE_PAGE_BYTES;

	return (int32_t)(in_all < pool.nodes[node].whole_count ? in_all
							       : pool.nodes[node].whole_count);
}

enum alcove_status pool_offer(struct alcove_pool_offer *offer)
{
	if (offer->node >= ALCOVE_MAX_NODES)
		return ALCOVE_ERR_INVALID;
	lock_take(&pool.lock);
	offer->bytes = min_u64(align_down(offer->bytes, LARGE_PAGE_BYTES),
			       ram.most_bytes - pool.lent_bytes);
	offer->blocks_at_hand = blocks_at_hand(offer->node);
	shared_store(&pool.limit_bytes, pool.lent_bytes + offer->bytes);
	unlock_pool();
	return ALCOVE_OK;
}

static void await_flush(struct block *block)
{
	if (!block->retired_epoch) {
		block->next_retired = NULL;
		*pool.retired_tail = block;
		pool.retired_tail = &block->next_retired;
	}
	block->retired_epoch = tlb_next_epoch();
}

void pool_add_block(phys_t address, unsigned node)
{
	struct block *block = block_of(address);

	lock_take(&pool.lock);
	INVARIANT(block && !shared_swap(&block->is_lent, true));
	block->base = address;
	block->node = node;
	for (unsigned i = 0; i < PAGES_PER_LARGE_PAGE; i++)
		block->state[i] = FRAME_ARRIVING;
	await_flush(block);
	/* The offer may have shrunk since the caller asked. */
	shared_store(&pool.limit_bytes,
		     max_u64(pool.limit_bytes, shared_add(&pool.lent_bytes, LARGE_PAGE_BYTES)));
	unlock_pool();
}

phys_t pool_remove_block(unsigned node)
{
	lock_take(&pool.lock);
	if (!pool.nodes[node].whole)
		empty_stocks();

	struct block *block = pool.nodes[node].whole;

	if (block) {
		set_free_count(block, 0);
		shared_store(&block->is_lent, false);
		shared_add(&pool.lent_bytes, -LARGE_PAGE_BYTES);
	}
	unlock_pool();
	return block ? block->base : 0;
}

static struct block *choose_block(unsigned home, uint64_t bytes)
{
	bool can_grow = pool_can_grow();

	if (can_grow && bytes_beyond_reserve() < (int64_t)bytes)
		return NULL;
	for (unsigned i = 0; i < (can_grow ? 1 : ALCOVE_MAX_NODES); i++) {
		const struct node *node = &pool.nodes[(home + i) % ALCOVE_MAX_NODES];
		struct block *block =
			bytes == PAGE_BYTES && node->partial ? node->partial : node->whole;

		if (block)
			return block;
	}
	return NULL;
}

static unsigned find_free_frame(struct block *block)
{
	while (shared_load(&block->state[block->cursor]) != FRAME_FREE)
		block->cursor = (block->cursor + 1) % PAGES_PER_LARGE_PAGE;
	return block->cursor;
}

static void fill_stock(struct stock *stock, struct block *block, unsigned near)
{
	uint64_t frames = 0;
	unsigned count = 0;

	stock->block = block;
	stock->first = near - near % STOCK_FRAMES;
	for (unsigned i = 0; i < STOCK_FRAMES; i++) {
		if (shared_load(&block->state[stock->first + i]) == FRAME_FREE) {
			block->state[stock->first + i] = FRAME_STOCKED;
			frames |= BIT(i);
			count++;
		}
	}
	set_free_count(block, block->free_count - count);
	shared_add(&pool.owned_bytes, count * PAGE_BYTES);
	shared_store(&stock->frames, frames);
	pool.has_stocks = true;
}

static phys_t take_from_stock(struct stock *stock, unsigned owner)
{
	uint64_t frames = shared_load(&stock->frames), lowest = frames & -frames;

	/* Another CPU may be emptying it. */
	if (!frames || !(shared_and(&stock->frames, ~lowest) & lowest))
		return 0;

	unsigned index = stock->first + __builtin_ctzll(lowest);

	/* Either pool_poison finds this owner, or its mark is seen here. */
	shared_store(&stock->block->state[index], FRAME_OWNED + owner);
	if (!shared_load(&stock->block->has_poison))
		return stock->block->base + index * PAGE_BYTES;
	shared_store(&stock->block->state[index], FRAME_FREE);
	return 0;
}

phys_t pool_alloc(unsigned owner, uint64_t bytes)
{
	unsigned count = bytes / PAGE_BYTES;
	struct cpu *cpu = this_cpu();
	struct stock *stock = &stocks[cpu->index];
	phys_t frame = count == 1 ? take_from_stock(stock, owner) : 0;

	if (frame)
		return frame;
	lock_take(&pool.lock);
	struct block *block = choose_block(cpu->node, bytes);

	cpu->wants_blocks = pool_can_grow() && blocks_at_hand(cpu->node) < ALCOVE_BLOCKS_AHEAD / 2;
	if (!block) {
		unlock_pool();
		return 0;
	}
	unsigned first = count == 1 ? find_free_frame(block) : 0;

	for (unsigned i = first; i < first + count; i++) {
		INVARIANT(block->state[i] == FRAME_FREE);
		block->state[i] = FRAME_OWNED + owner;
	}
	set_free_count(block, block->free_count - count);
	shared_add(&pool.owned_bytes, bytes);
	if (count == 1 && block->free_count && can_spare_stocks() &&
	    bytes_beyond_reserve() >= (int64_t)STOCK_BYTES)
		fill_stock(stock, block, find_free_frame(block));
	unlock_pool();
	return block->base + first * PAGE_BYTES;
}

void pool_retire(unsigned owner, phys_t frame, uint64_t bytes)
{
	struct block *block = lent_block_of(frame);
	uint64_t first = (frame - block->base) / PAGE_BYTES;

	lock_take(&pool.lock);
	for (uint64_t i = first; i < first + bytes / PAGE_BYTES; i++) {
		INVARIANT(block->state[i] == FRAME_OWNED + owner);
		block->state[i] = FRAME_RETIRED;
	}
	await_flush(block);
	shared_add(&pool.owned_bytes, -bytes);
	unlock_pool();
}

/* Lists the frames that this CPU is to clear: another may soon take more of the same block. */
static unsigned dequeue_retired(struct block *block, uint16_t *frames)
{
	unsigned count = 0;

	pool.oldest_retired = block->next_retired;
	if (!pool.oldest_retired)
		pool.retired_tail = &pool.oldest_retired;
	block->retired_epoch = 0;
	for (unsigned i = 0; i < PAGES_PER_LARGE_PAGE; i++) {
		unsigned state = shared_load(&block->state[i]);

		if (state == FRAME_RETIRED || state == FRAME_ARRIVING) {
			block->state[i] = FRAME_CLEARING;
			frames[count++] = i;
		}
	}
	return count;
}

static void clear_frames(const struct block *block, const uint16_t *frames, unsigned count)
{
	if (count == PAGES_PER_LARGE_PAGE) {
		physical_clear(block->base, LARGE_PAGE_BYTES);
		return;
	}
	for (unsigned i = 0; i < count; i++)
		physical_clear(block->base + frames[i] * PAGE_BYTES, PAGE_BYTES);
}

enum alcove_status pool_reclaim(void)
{
	uint16_t frames[PAGES_PER_LARGE_PAGE];

	lock_take(&pool.lock);
	struct block *block = pool.oldest_retired;

	if (!block || !tlb_all_flushed(block->retired_epoch)) {
		unlock_pool();
		return block ? ALCOVE_ERR_UNSYNCED : ALCOVE_OK;
	}
	bool needs_clearing = shared_load(&block->state[0]) != FRAME_ARRIVING && !block->has_poison;
	unsigned count = dequeue_retired(block, frames);

	unlock_pool();
	if (needs_clearing)
		clear_frames(block, frames, count);

	lock_take(&pool.lock);
	for (unsigned i = 0; i < count; i++)
		block->state[frames[i]] = FRAME_FREE;
	free_frames(block, count);
	unlock_pool();
	return ALCOVE_ERR_AGAIN;
}

static void change_state(phys_t frame, unsigned from, unsigned to)
{
	struct block *block = lent_block_of(frame);
	uint16_t *state = &block->state[(frame - block->base) / PAGE_BYTES];

	lock_take(&pool.lock);
	INVARIANT(*state == from);
	*state = to;
	shared_add(&pool.owned_bytes, to == FRAME_SPARE ? -PAGE_BYTES : PAGE_BYTES);
	unlock_pool();
}

void pool_keep_as_spare(unsigned owner, phys_t frame)
{
	change_state(frame, FRAME_OWNED + owner, FRAME_SPARE);
}

void pool_adopt_spare(unsigned owner, phys_t frame)
{
	change_state(frame, FRAME_SPARE, FRAME_OWNED + owner);
}

bool pool_poison(phys_t address, unsigned *owner)
{
	struct block *block = block_of(address);
	unsigned index = address / PAGE_BYTES % PAGES_PER_LARGE_PAGE;

	lock_take(&pool.lock);
	bool is_lent = block && block->is_lent;

	if (is_lent) {
		shared_or(&block->poisoned[index / 64], BIT(index % 64));
		shared_store(&block->has_poison, true);
		/* Its free frames count as owned from now on, by nobody. */
		shared_add(&pool.owned_bytes, block->free_count * PAGE_BYTES);
		set_free_count(block, 0);
		empty_stocks();

		unsigned state = shared_load(&block->state[index]);

		if (state >= FRAME_OWNED)
			*owner = state - FRAME_OWNED;
	}
	unlock_pool();
	return is_lent;
}

bool pool_is_poisoned(phys_t frame, uint64_t bytes)
{
	const struct block *block = lent_block_of(frame);
	unsigned index = frame / PAGE_BYTES % PAGES_PER_LARGE_PAGE;

	return shared_load(&block->has_poison) &&
	       (bytes > PAGE_BYTES ||
		(shared_load(&block->poisoned[index / 64]) & BIT(index % 64)));
}

bool pool_is_dry(void)
{
	lock_take(&pool.lock);
	bool is_dry = !pool_can_grow() && !choose_block(0, PAGE_BYTES) && !pool.oldest_retired;

	unlock_pool();
	return is_dry;
}

bool pool_is_low(void)
{
	return shared_load(&ram.is_low);
}

bool pool_is_nearly_dry(void)
{
	return unowned_bytes() < ALCOVE_RESERVE_BYTES(ram.most_bytes) / 8;
}

uint64_t pool_overdraft_bytes(void)
{
	return min_u64(ALCOVE_RESERVE_BYTES(ram.most_bytes) / 8, LARGE_PAGE_BYTES);
}

uint64_t pool_free_bytes(void)
{
	lock_take(&pool.lock);
	uint64_t bytes = unowned_bytes();

	for (unsigned i = 0; i < cpu_count; i++) {
		for (uint64_t left = shared_load(&stocks[i].frames); left; left &= left - 1)
			bytes += PAGE_BYTES;
	}
	unlock_pool();
	return bytes;
}
