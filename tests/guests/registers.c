/*
 * Vector, debug and model-specific registers start clean and stay the zone's own, also in a copy.
 * Run two at once: each fills them with a pattern of its own, and leaves it there for the next
 * zone.
 */
#include "runtime/guest.h"

#define ROUNDS 40
#define DR7_KINDS 0x11110000 /* of breakpoints that are not enabled */
#define MXCSR_ROUNDING 0x6000
#define MXCSR_RESET 0x1f80
#define EACH_VECTOR ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15;"

static const uint32_t msrs[] = {
	MSR_FS_BASE, MSR_GS_BASE, MSR_KERNEL_GS_BASE, MSR_STAR,		MSR_LSTAR,
	MSR_CSTAR,   MSR_SFMASK,  MSR_SYSENTER_ESP,   MSR_SYSENTER_EIP, MSR_TSC_AUX,
};

static bool has_protection_keys;

static void fill(uint32_t pattern)
{
	static uint32_t lanes[8];

	for (size_t i = 0; i < COUNT_OF(lanes); i++)
		lanes[i] = pattern;
	__asm__ volatile(EACH_VECTOR "vmovdqu %0, %%ymm\\n; .endr; fildl %0" : : "m"(lanes));
	for (size_t i = 0; i < COUNT_OF(msrs); i++)
		wrmsr(msrs[i], pattern);
	WRITE(dr0, pattern);
	WRITE(dr1, pattern);
	WRITE(dr2, pattern);
	WRITE(dr3, pattern);
	WRITE(dr6, DR6_RESET | (pattern >> 4 & 0xf));
	WRITE(dr7, DR7_RESET | (pattern & DR7_KINDS));
	WRITE(cr8, pattern >> 4 & 0xf);
	wrmsr(MSR_SYSENTER_CS, pattern & 0xfff0);
	__asm__ volatile("ldmxcsr %0"
			 :
			 : "m"((uint32_t){MXCSR_RESET | (pattern & MXCSR_ROUNDING)}));
	WRITE(cr2, pattern);
	if (has_protection_keys)
		__asm__ volatile("wrpkru" : : "a"(pattern), "c"(0), "d"(0));
}

static void expect(uint32_t pattern)
{
	static uint32_t vectors[16 * 8];
	uint32_t keys = pattern, control;
	unsigned wrong_lanes = 0;

	__asm__ volatile(EACH_VECTOR "vmovdqu %%ymm\\n, \\n*32(%0); .endr"
			 :
			 : "r"(vectors)
			 : "memory");
	for (size_t i = 0; i < COUNT_OF(vectors); i++)
		wrong_lanes += vectors[i] != pattern;
	CHECK(wrong_lanes == 0);
	for (size_t i = 0; i < COUNT_OF(msrs); i++)
		CHECK(rdmsr(msrs[i]) == pattern);
	CHECK(READ(dr0) == pattern && READ(dr1) == pattern);
	CHECK(READ(dr2) == pattern && READ(dr3) == pattern);
	CHECK(READ(dr6) == (DR6_RESET | (pattern >> 4 & 0xf)));
	CHECK(READ(dr7) == (DR7_RESET | (pattern & DR7_KINDS)));
	CHECK(READ(cr8) == (pattern >> 4 & 0xf) && rdmsr(MSR_SYSENTER_CS) == (pattern & 0xfff0));
	__asm__ volatile("stmxcsr %0" : "=m"(control));
	CHECK(control == (MXCSR_RESET | (pattern & MXCSR_ROUNDING)));
	CHECK(READ(cr2) == pattern);
	if (has_protection_keys)
		__asm__ volatile("rdpkru" : "=a"(keys) : "c"(0) : "edx");
	CHECK(keys == pattern);
}

static uint32_t get_xcr0(void)
{
	uint32_t value;

	__asm__ volatile("xgetbv" : "=a"(value) : "c"(0) : "edx");
	return value;
}

static void set_xcr0(uint32_t value)
{
	__asm__ volatile("xsetbv" : : "a"(value), "c"(0), "d"(0));
}

void guest_main(void)
{
	const uint32_t with_avx = XSTATE_X87 | XSTATE_SSE | XSTATE_AVX;
	uint32_t x87_top;

	has_protection_keys = cpuid(7, 0).ecx & BIT(3);
	WRITE(cr4, READ(cr4) | CR4_OSFXSR | CR4_OSXSAVE | (has_protection_keys ? CR4_PKE : 0));
	CHECK(get_xcr0() == XSTATE_X87);
	set_xcr0(with_avx);
	expect(0);
	for (unsigned round = 0; round < ROUNDS; round++) {
		/* The low bits stay clear: they are the protection key of this very code. */
		uint32_t pattern = (rdtsc() * 0x9e3779b1 & 0x3ffffff0) | 0x100;

		fill(pattern);
		/* Registers that XCR0 hides must be switched all the same. */
		set_xcr0(round % 2 ? XSTATE_X87 : with_avx);
		out32(round == ROUNDS / 2 ? PORT_COPY : PORT_YIELD, 0);
		CHECK(get_xcr0() == (round % 2 ? XSTATE_X87 : with_avx));
		set_xcr0(with_avx);
		expect(pattern);
		__asm__ volatile("fistpl %0" : "=m"(x87_top));
		CHECK(x87_top == pattern);
	}
}
