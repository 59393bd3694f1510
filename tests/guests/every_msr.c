/* Reads and writes each MSR in the ranges that CPUs and hypervisors use. Only the listed exist. */
#include "runtime/guest.h"

struct span {
	uint32_t first, last;
};

static const struct span tried[] = {
	{0, 0x1fff},
	{0x40000000, 0x400001ff},
	{0x4b564d00, 0x4b564dff},
	{0xc0000000, 0xc00021ff},
	{0xc0010000, 0xc0011fff},
};

static const struct span listed[] = {
	{MSR_TSC, MSR_TSC},
	{0x17, 0x17},
	{MSR_APIC_BASE, MSR_APIC_BASE},
	{0x3a, 0x3a},
	{MSR_SPEC_CTRL, MSR_PRED_CMD},
	{0x8b, 0x8b},
	{0xce, 0xce},
	{0x10a, 0x10a},
	{0x140, 0x140},
	{MSR_SYSENTER_CS, MSR_SYSENTER_EIP},
	{0x1a0, 0x1a0},
	{MSR_DEBUGCTL, MSR_DEBUGCTL},
	{MSR_PAT, MSR_PAT},
	{MSR_TSC_DEADLINE, MSR_TSC_DEADLINE},
	{APIC_ID, APIC_SELF_IPI},
	{0x4b564d00, 0x4b564d01},
	{0x4b564d04, 0x4b564d04},
	{MSR_EFER, MSR_SFMASK},
	{MSR_FS_BASE, MSR_TSC_AUX},
	{MSR_SYSCFG, MSR_SYSCFG},
	{0xc0010015, 0xc0010015},
	{0xc001001f, 0xc001001f},
	{0xc0011029, 0xc0011029},
};

static bool is_listed(uint32_t msr)
{
	for (size_t i = 0; i < COUNT_OF(listed); i++) {
		if (msr >= listed[i].first && msr <= listed[i].last)
			return true;
	}
	return false;
}

void guest_main(void)
{
	unsigned reached = 0;

	for (size_t i = 0; i < COUNT_OF(tried); i++) {
		for (uint32_t msr = tried[i].first; msr <= tried[i].last; msr++) {
			/* All ones: a reserved bit, or no address at all, in nearly any register.
			 */
			bool is_there = EXCEPTION_OF("rdmsr", 0, msr, 0) != VECTOR_GP;

			is_there |= EXCEPTION_OF("wrmsr", UINT32_MAX, msr, UINT32_MAX) != VECTOR_GP;
			reached += is_there && !is_listed(msr);
		}
	}
	CHECK(reached == 0);
}
