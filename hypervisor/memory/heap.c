#include "memory/heap.h"

#include "base/lock.h"
#include "base/log.h"
#include "machine/machine.h"

#define PAGES_KEPT_FOR_DOM0 256

struct free_page {
	struct free_page *next;
};

static struct {
	struct range range; /* fixed at boot, like base */
	uint8_t *base;
	struct lock lock;
	uint64_t untouched; /* the offset from which nothing was ever handed out */
	struct free_page *freed;
	uint64_t freed_count;
} heap;

void heap_init(struct range range)
{
	memset(&heap, 0, sizeof(heap));
	heap.range = range;
	heap.base = heap_map(range);
}

static uint64_t free_pages_locked(void)
{
	return heap.freed_count + (range_bytes(heap.range) - heap.untouched) / PAGE_BYTES;
}

void *heap_take(uint64_t bytes, uint64_t alignment)
{
	lock_take(&heap.lock);
	uint64_t offset = align_up(heap.untouched, alignment);

	heap.untouched = align_up(offset + bytes, PAGE_BYTES);
	if (heap.untouched > range_bytes(heap.range))
		panic("the hypervisor's heap is too small for this host");
	lock_release(&heap.lock);
	return memset(heap.base + offset, 0, bytes);
}

void *heap_alloc_page(enum heap_priority priority)
{
	void *page = NULL;

	lock_take(&heap.lock);
	if (free_pages_locked() > (priority == HEAP_FOR_DOM0 ? 0 : PAGES_KEPT_FOR_DOM0)) {
		if (heap.freed) {
			page = heap.freed;
			heap.freed = heap.freed->next;
			heap.freed_count--;
		} else {
			page = heap.base + heap.untouched;
			heap.untouched += PAGE_BYTES;
		}
	}
	lock_release(&heap.lock);
	return page ? memset(page, 0, PAGE_BYTES) : NULL;
}

void heap_free_page(void *page)
{
	struct free_page *freed = page;

	if (!page)
		return;
	lock_take(&heap.lock);
	freed->next = heap.freed;
	heap.freed = freed;
	heap.freed_count++;
	lock_release(&heap.lock);
}

uint64_t heap_free_pages(void)
{
	lock_take(&heap.lock);
	uint64_t pages = free_pages_locked();

	lock_release(&heap.lock);
	return pages;
}

phys_t heap_address(const void *pointer)
{
	return heap.range.start + (uint64_t)((const uint8_t *)pointer - heap.base);
}

void *heap_pointer(phys_t address)
{
	return heap.base + (address - heap.range.start);
}
