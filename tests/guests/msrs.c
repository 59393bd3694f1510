/* MSRs are an allow list, and a refused write changes nothing. */
#include "runtime/guest.h"

#define READING(msr) EXCEPTION_OF("rdmsr", 0, msr, 0)
#define WRITING(msr, value) EXCEPTION_OF("wrmsr", (uint32_t)(value), msr, (uint64_t)(value) >> 32)

/* Microcode, counters, energy, machine checks, MTRRs, and both vendors' own controls. */
static const uint32_t forbidden[] = {
	0x79,
	0xc1,
	0xe7,
	0x611,
	0x179,
	0x200,
	MSR_MTRR_DEF_TYPE,
	0x480,
	MSR_XSS,
	MSR_VM_CR,
	MSR_VM_HSAVE_PA,
	MSR_TSC_RATIO,
	0xc0002000,
	0x40000000,
	0x4b564d02,
	0xffffffff,
};

void guest_main(void)
{
	uint64_t efer = rdmsr(MSR_EFER);

	for (size_t i = 0; i < COUNT_OF(forbidden); i++) {
		CHECK(READING(forbidden[i]) == VECTOR_GP);
		CHECK(WRITING(forbidden[i], 0) == VECTOR_GP);
	}
	CHECK(WRITING(MSR_TSC, 0) == VECTOR_GP);
	CHECK(WRITING(MSR_APIC_BASE, 0) == VECTOR_GP);
	CHECK(WRITING(MSR_PAT, 0x0202020202020202) == VECTOR_GP);
	CHECK(rdmsr(MSR_PAT) == PAT_RESET);

	CHECK(!(efer & EFER_SVME));
	CHECK(WRITING(MSR_EFER, efer | EFER_SVME) == VECTOR_GP);
	CHECK(WRITING(MSR_EFER, efer & ~EFER_LME) == VECTOR_GP);
	CHECK(WRITING(MSR_EFER, efer | EFER_SCE) == NO_EXCEPTION);
	CHECK(rdmsr(MSR_EFER) == (efer | EFER_SCE));
}
