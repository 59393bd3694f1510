/* The memory types that the firmware chose. EPT bypasses the MTRRs, so it must repeat them. */
#ifndef HYPERVISOR_MEMORY_MTRR_H
#define HYPERVISOR_MEMORY_MTRR_H

#include "base/base.h"

enum memory_type {
	MEMORY_UNCACHED = 0,
	MEMORY_WRITE_COMBINING = 1,
	MEMORY_WRITE_THROUGH = 4,
	MEMORY_WRITE_PROTECTED = 5,
	MEMORY_WRITE_BACK = 6,
	MEMORY_MIXED = 0x100, /* never for a single page */
	MEMORY_ZONE_RAM, /* write-back whatever the guest asks, so that no two views disagree */
};

/* The type of a naturally aligned block whose size is a power of two. */
enum memory_type mtrr_type(phys_t start, uint64_t bytes);

#endif
