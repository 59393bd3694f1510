/* Reads through a zone's own four-level page tables. */
#ifndef ALCOVE_VMM_PAGE_WALK_H
#define ALCOVE_VMM_PAGE_WALK_H

#include "vmm/guest_memory.h"

/* Returns how many bytes it read: it stops at the first page that does not lead to RAM. */
size_t page_walk_read(const struct guest_memory *memory, uint64_t cr3, uint64_t linear, void *to,
		      size_t length);

#endif
