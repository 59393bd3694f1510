/* The hypervisor's own memory: always mapped, never a guest's, and handed out cleared. */
#ifndef HYPERVISOR_MEMORY_HEAP_H
#define HYPERVISOR_MEMORY_HEAP_H

#include "base/ranges.h"

enum heap_priority {
	HEAP_FOR_ZONE,
	HEAP_FOR_DOM0, /* may use the last pages, so that no zone can starve dom0's page table */
};

void heap_init(struct range range);

/* During boot: contiguous, for good, and aligned to at least a page. Stops the host if it fails. */
void *heap_take(uint64_t bytes, uint64_t alignment);

void *heap_alloc_page(enum heap_priority priority);
void heap_free_page(void *page); /* takes NULL */
uint64_t heap_free_pages(void);

phys_t heap_address(const void *pointer);
void *heap_pointer(phys_t address);

#endif
