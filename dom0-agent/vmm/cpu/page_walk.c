#include "vmm/cpu/page_walk.h"

#include <alcove/hypercall.h>
#include <sys/param.h>

#define ENTRY_PRESENT 0x1
#define ENTRY_LARGE 0x80
#define ENTRY_ADDRESS 0x000ffffffffff000ULL
#define INDEX_BITS 9
#define TOP_SHIFT 39
#define PAGE_SHIFT 12

static bool translate(const struct guest_memory *memory, uint64_t cr3, uint64_t linear,
		      uint64_t *physical)
{
	uint64_t entry = cr3;

	for (int shift = TOP_SHIFT;; shift -= INDEX_BITS) {
		uint64_t index = (linear >> shift) % (1 << INDEX_BITS);
		uint64_t within = (1ULL << shift) - 1;

		if (!guest_memory_read(memory, (entry & ENTRY_ADDRESS) + index * sizeof(entry),
				       &entry, sizeof(entry)) ||
		    !(entry & ENTRY_PRESENT))
			return false;
		if (shift == PAGE_SHIFT || (entry & ENTRY_LARGE)) {
			*physical = (entry & ENTRY_ADDRESS & ~within) | (linear & within);
			return shift != TOP_SHIFT;
		}
	}
}

size_t page_walk_read(const struct guest_memory *memory, uint64_t cr3, uint64_t linear, void *to,
		      size_t length)
{
	size_t done = 0;
	uint64_t physical;

	while (done < length && translate(memory, cr3, linear + done, &physical)) {
		size_t step = MIN(length - done, ALCOVE_PAGE_BYTES - physical % ALCOVE_PAGE_BYTES);

		if (!guest_memory_read(memory, physical, (char *)to + done, step))
			break;
		done += step;
	}
	return done;
}
