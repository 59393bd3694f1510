#include "memory/pool.h"

#include "base/lock.h"
#include "base/log.h"
#include "memory/heap.h"
#include "memory/physical.h"
#include "memory/tlb.h"

enum frame_state {
	FRAME_FREE_DIRTY, /* as the firmware left it */
	FRAME_FREE_CLEAN,
	FRAME_RETIRED,
	FRAME_CLEARING,
	FRAME_SPARE,
	FRAME_OWNED, /* plus the owner's slot */
};

/* The frames of one large page. */
struct chunk {
	phys_t base;
	struct chunk *next, **link; /* in whole or partial, while it has free frames */
	struct chunk *next_retired;
	uint64_t retired_epoch; /* not 0 while it is in the retired queue */
	uint16_t free_count;
	uint16_t cursor;
	uint16_t state[PAGES_PER_LARGE_PAGE];
};

static struct {
	struct ranges ranges; /* fixed at boot, like chunks */
	struct chunk *chunks;
	uint64_t bytes;
	struct lock lock; /* the rest, and every chunk */
	struct chunk *whole, *partial;
	struct chunk *oldest_retired, **retired_tail;
	uint64_t owned_bytes; /* also read without the lock */
} pool;

static void set_free_count(struct chunk *chunk, unsigned free_count)
{
	struct chunk **list = free_count == PAGES_PER_LARGE_PAGE ? &pool.whole : &pool.partial;

	if (chunk->free_count) {
		*chunk->link = chunk->next;
		if (chunk->next)
			chunk->next->link = chunk->link;
	}
	chunk->free_count = free_count;
	if (!free_count)
		return;
	chunk->next = *list;
	chunk->link = list;
	if (chunk->next)
		chunk->next->link = &chunk->next;
	*list = chunk;
}

void pool_init(const struct ranges *ranges)
{
	uint64_t count = ranges_bytes(ranges) / LARGE_PAGE_BYTES;

	memset(&pool, 0, sizeof(pool));
	pool.ranges = *ranges;
	pool.bytes = ranges_bytes(ranges);
	pool.retired_tail = &pool.oldest_retired;
	pool.chunks = heap_take(count * sizeof(struct chunk), PAGE_BYTES);

	struct chunk *chunk = pool.chunks;

	for (size_t i = 0; i < ranges->count; i++) {
		for (phys_t at = ranges->at[i].start; at < ranges->at[i].end;
		     at += LARGE_PAGE_BYTES) {
			chunk->base = at;
			set_free_count(chunk++, PAGES_PER_LARGE_PAGE);
		}
	}
}

const struct ranges *pool_ranges(void)
{
	return &pool.ranges;
}

static struct chunk *chunk_of(phys_t frame)
{
	struct chunk *first = pool.chunks;

	for (size_t i = 0; i < pool.ranges.count; i++) {
		struct range range = pool.ranges.at[i];

		if (frame >= range.start && frame < range.end)
			return first + (frame - range.start) / LARGE_PAGE_BYTES;
		first += range_bytes(range) / LARGE_PAGE_BYTES;
	}
	panic("frame %lx is not in the pool", frame);
}

static unsigned find_free_frame(struct chunk *chunk)
{
	while (chunk->state[chunk->cursor] > FRAME_FREE_CLEAN)
		chunk->cursor = (chunk->cursor + 1) % PAGES_PER_LARGE_PAGE;
	return chunk->cursor;
}

phys_t pool_alloc(unsigned owner, uint64_t bytes)
{
	unsigned count = bytes / PAGE_BYTES;
	bool is_dirty = false;

	lock_take(&pool.lock);
	struct chunk *chunk = count == 1 && pool.partial ? pool.partial : pool.whole;

	if (!chunk) {
		lock_release(&pool.lock);
		return 0;
	}
	unsigned first = count == 1 ? find_free_frame(chunk) : 0;

	for (unsigned i = first; i < first + count; i++) {
		INVARIANT(chunk->state[i] <= FRAME_FREE_CLEAN);
		is_dirty |= chunk->state[i] == FRAME_FREE_DIRTY;
		chunk->state[i] = FRAME_OWNED + owner;
	}
	set_free_count(chunk, chunk->free_count - count);
	shared_add(&pool.owned_bytes, bytes);
	lock_release(&pool.lock);

	phys_t frame = chunk->base + first * PAGE_BYTES;

	if (is_dirty)
		physical_clear(frame, bytes);
	return frame;
}

void pool_retire(unsigned owner, phys_t frame, uint64_t bytes)
{
	struct chunk *chunk = chunk_of(frame);
	uint64_t first = (frame - chunk->base) / PAGE_BYTES;

	lock_take(&pool.lock);
	for (uint64_t i = first; i < first + bytes / PAGE_BYTES; i++) {
		INVARIANT(chunk->state[i] == FRAME_OWNED + owner);
		chunk->state[i] = FRAME_RETIRED;
	}
	if (!chunk->retired_epoch) {
		chunk->next_retired = NULL;
		*pool.retired_tail = chunk;
		pool.retired_tail = &chunk->next_retired;
	}
	chunk->retired_epoch = tlb_next_epoch();
	shared_add(&pool.owned_bytes, -bytes);
	lock_release(&pool.lock);
}

/* Lists the frames that this CPU is to clear: another may soon take more of the same chunk. */
static unsigned dequeue_retired(struct chunk *chunk, uint16_t *frames)
{
	unsigned count = 0;

	pool.oldest_retired = chunk->next_retired;
	if (!pool.oldest_retired)
		pool.retired_tail = &pool.oldest_retired;
	chunk->retired_epoch = 0;
	for (unsigned i = 0; i < PAGES_PER_LARGE_PAGE; i++) {
		if (chunk->state[i] == FRAME_RETIRED) {
			chunk->state[i] = FRAME_CLEARING;
			frames[count++] = i;
		}
	}
	return count;
}

static void clear_frames(const struct chunk *chunk, const uint16_t *frames, unsigned count)
{
	if (count == PAGES_PER_LARGE_PAGE) {
		physical_clear(chunk->base, LARGE_PAGE_BYTES);
		return;
	}
	for (unsigned i = 0; i < count; i++)
		physical_clear(chunk->base + frames[i] * PAGE_BYTES, PAGE_BYTES);
}

enum alcove_status pool_reclaim(void)
{
	uint16_t frames[PAGES_PER_LARGE_PAGE];

	lock_take(&pool.lock);
	struct chunk *chunk = pool.oldest_retired;

	if (!chunk || !tlb_all_flushed(chunk->retired_epoch)) {
		lock_release(&pool.lock);
		return chunk ? ALCOVE_ERR_UNSYNCED : ALCOVE_OK;
	}
	unsigned count = dequeue_retired(chunk, frames);

	lock_release(&pool.lock);
	clear_frames(chunk, frames, count);

	lock_take(&pool.lock);
	for (unsigned i = 0; i < count; i++)
		chunk->state[frames[i]] = FRAME_FREE_CLEAN;
	set_free_count(chunk, chunk->free_count + count);
	lock_release(&pool.lock);
	return ALCOVE_ERR_AGAIN;
}

static void change_state(phys_t frame, unsigned from, unsigned to)
{
	struct chunk *chunk = chunk_of(frame);
	uint16_t *state = &chunk->state[(frame - chunk->base) / PAGE_BYTES];

	lock_take(&pool.lock);
	INVARIANT(*state == from);
	*state = to;
	shared_add(&pool.owned_bytes, to == FRAME_SPARE ? -PAGE_BYTES : PAGE_BYTES);
	lock_release(&pool.lock);
}

void pool_keep_as_spare(unsigned owner, phys_t frame)
{
	change_state(frame, FRAME_OWNED + owner, FRAME_SPARE);
}

void pool_adopt_spare(unsigned owner, phys_t frame)
{
	change_state(frame, FRAME_SPARE, FRAME_OWNED + owner);
}

bool pool_is_dry(void)
{
	lock_take(&pool.lock);
	bool is_dry = !pool.whole && !pool.partial && !pool.oldest_retired;

	lock_release(&pool.lock);
	return is_dry;
}

bool pool_is_low(void)
{
	return pool_free_bytes() < ALCOVE_RESERVE_BYTES(pool.bytes);
}

bool pool_is_nearly_dry(void)
{
	return pool_free_bytes() < ALCOVE_RESERVE_BYTES(pool.bytes) / 8;
}

uint64_t pool_overdraft_bytes(void)
{
	return min_u64(ALCOVE_RESERVE_BYTES(pool.bytes) / 8, LARGE_PAGE_BYTES);
}

uint64_t pool_free_bytes(void)
{
	return pool.bytes - shared_load(&pool.owned_bytes);
}
