/* Intel SDM, "Memory Type Range Registers (MTRRs)" and "MTRR Precedences". */
#include "memory/mtrr.h"

#include "machine/machine.h"

#define MSR_MTRR_BASE(n) (0x200 + 2 * (n))
#define MSR_MTRR_MASK(n) (0x201 + 2 * (n))
#define MSR_MTRR_FIXED_64K 0x250
#define MSR_MTRR_FIXED_16K 0x258
#define MSR_MTRR_FIXED_4K 0x268
#define MTRR_FIXED_ENABLED BIT(10)
#define MTRR_ENABLED BIT(11)
#define MTRR_TYPE 0x7

static enum memory_type fixed_type(phys_t address)
{
	uint32_t first_msr = MSR_MTRR_FIXED_64K;
	uint64_t field = address >> 16;

	if (address >= 0xc0000) {
		first_msr = MSR_MTRR_FIXED_4K;
		field = (address - 0xc0000) >> 12;
	} else if (address >= 0x80000) {
		first_msr = MSR_MTRR_FIXED_16K;
		field = (address - 0x80000) >> 14;
	}
	return msr_read(first_msr + field / 8) >> (field % 8 * 8) & MTRR_TYPE;
}

static enum memory_type variable_type(phys_t start, uint64_t bytes, enum memory_type fallback)
{
	unsigned count = msr_read(MSR_MTRR_CAP) & 0xff;
	uint64_t types = 0;

	for (unsigned i = 0; i < count; i++) {
		uint64_t base = msr_read(MSR_MTRR_BASE(i));
		uint64_t mask = msr_read(MSR_MTRR_MASK(i));

		if (!(mask & MTRR_ENABLED) ||
		    align_down((base ^ start) & mask & PTE_ADDRESS, bytes))
			continue;
		if (mask & PTE_ADDRESS & (bytes - 1))
			return MEMORY_MIXED;
		types |= BIT(base & MTRR_TYPE);
	}
	/* Uncached beats all and write-through beats write-back: the lowest number wins. */
	return types ? (enum memory_type)__builtin_ctzll(types) : fallback;
}

enum memory_type mtrr_type(phys_t start, uint64_t bytes)
{
	bool has_mtrrs = cpuid_read(1, 0).edx & BIT(12);

	/* Only virtual hosts lack them, and there the outer hypervisor sets the real types. */
	if (!has_mtrrs)
		return MEMORY_WRITE_BACK;

	uint64_t defaults = msr_read(MSR_MTRR_DEF_TYPE);

	if (!(defaults & MTRR_ENABLED))
		return MEMORY_UNCACHED;
	if (start < MIB && (defaults & MTRR_FIXED_ENABLED))
		return bytes == PAGE_BYTES ? fixed_type(start) : MEMORY_MIXED;
	return variable_type(start, bytes, defaults & MTRR_TYPE);
}
