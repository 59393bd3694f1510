#include "vcpu/context.h"

#include "base/log.h"
#include "machine/machine.h"
#include "vcpu/vcpu.h"

#define ZONE_XSTATES (XSTATE_X87 | XSTATE_SSE | XSTATE_AVX | XSTATE_AVX512 | XSTATE_PKRU)
#define XSAVE_MXCSR_OFFSET 24
#define XSAVE_HEADER_OFFSET 512
#define XSAVE_HEADER_WORDS 8
#define MXCSR_RESET 0x1f80
#define MXCSR_MISALIGNED BIT(17)

/* Fixed at boot. */
static uint64_t switched_xstates;
static uint32_t switched_msrs[CONTEXT_MSR_COUNT];
static unsigned switched_msr_count;

static void switch_msr_if(bool is_present, uint32_t msr)
{
	uint64_t value;

	if (is_present && msr_try_read(msr, &value))
		switched_msrs[switched_msr_count++] = msr;
}

void context_probe(void)
{
	struct cpuid features = cpuid_if_present(7, 0);
	bool has_rdtscp = cpuid_if_present(0x80000001, 0).edx & BIT(27);
	bool has_rdpid = features.ecx & BIT(22);
	bool has_intel_spec_ctrl = features.edx & (BIT(26) | BIT(27) | BIT(31));
	bool has_amd_spec_ctrl =
		cpuid_if_present(0x80000008, 0).ebx & (BIT(14) | BIT(15) | BIT(24));
	bool has_xsaves = cpuid_read(0xd, 1).eax & BIT(3);
	bool has_shadow_stack = features.ecx & BIT(7);
	bool has_global_counter_control = (cpuid_if_present(0xa, 0).eax & 0xff) >= 2;

	/* MPX is not offered, but QEMU never traps XSETBV, so a zone could turn it on there. */
	switched_xstates = cpuid_read(0xd, 0).eax & (ZONE_XSTATES | XSTATE_MPX);

	switched_msr_count = 0;
	switch_msr_if(has_rdtscp || has_rdpid, MSR_TSC_AUX);
	switch_msr_if(has_intel_spec_ctrl || has_amd_spec_ctrl, MSR_SPEC_CTRL);
	/*
	 * A zone cannot write the rest, so they are 0 while it runs. With dom0's values it could
	 * reach dom0's CET state (AMD traps neither XSAVES nor CR4.CET), and be traced or sampled
	 * into buffers that dom0 named by virtual address.
	 */
	switch_msr_if(has_xsaves, MSR_XSS);
	switch_msr_if(has_shadow_stack, MSR_U_CET);
	switch_msr_if(has_global_counter_control, MSR_PERF_GLOBAL_CTRL);
	switch_msr_if(virt->id == ALCOVE_BACKEND_SVM, MSR_DEBUGCTL);
}

uint64_t context_zone_xstates(void)
{
	return switched_xstates & ZONE_XSTATES;
}

bool context_init(struct context *context, enum heap_priority priority)
{
	const uint32_t mxcsr = MXCSR_RESET;

	/* Every switched component lies in the first page of the standard format. */
	context->xsave_area = heap_alloc_page(priority);
	if (!context->xsave_area)
		return false;
	/* An empty header resets all else, but MXCSR is always loaded. */
	memcpy((uint8_t *)context->xsave_area + XSAVE_MXCSR_OFFSET, &mxcsr, sizeof(mxcsr));
	context->xcr0 = XSTATE_X87;
	return true;
}

void context_destroy(struct context *context)
{
	heap_free_page(context->xsave_area);
}

static void change_xcr0(uint64_t from, uint64_t to)
{
	if (from != to && !xcr0_try_write(to))
		panic("the CPU refused XCR0 %lx, which it had accepted", to);
}

uint64_t *context_msr(struct context *context, uint32_t msr)
{
	for (unsigned i = 0; i < switched_msr_count; i++) {
		if (switched_msrs[i] == msr)
			return &context->msr[i];
	}
	return NULL;
}

/* SDM, "Standard Form of XRSTOR". */
static bool is_restorable(const uint8_t *area)
{
	bool has_misaligned_mode = cpuid_if_present(0x80000001, 0).ecx & BIT(7);
	uint64_t header[XSAVE_HEADER_WORDS];
	uint32_t mxcsr;

	memcpy(header, area + XSAVE_HEADER_OFFSET, sizeof(header));
	memcpy(&mxcsr, area + XSAVE_MXCSR_OFFSET, sizeof(mxcsr));
	header[0] &= ~switched_xstates;
	return is_all_zero(header, sizeof(header)) &&
	       (mxcsr & ~(has_misaligned_mode ? MXCSR_MISALIGNED : 0)) <= UINT16_MAX;
}

/* The CPU is the judge of XCR0 and the MSRs, none of which the hypervisor itself depends on. */
bool context_is_loadable(const struct context *context)
{
	uint64_t xcr0 = xcr0_read();

	if ((context->xcr0 & ~context_zone_xstates()) || !xcr0_try_write(context->xcr0))
		return false;
	change_xcr0(context->xcr0, xcr0);
	for (unsigned i = 0; i < switched_msr_count; i++) {
		uint64_t own = msr_read(switched_msrs[i]);

		if (!msr_try_write(switched_msrs[i], context->msr[i]))
			return false;
		msr_write(switched_msrs[i], own);
	}
	return is_restorable(context->xsave_area);
}

static void switch_xstate(struct context *from, const struct context *to)
{
	from->xcr0 = xcr0_read();

	/* Registers keep their contents while XCR0 hides them, and SSE and PKRU ignore XCR0. */
	uint64_t everything = from->xcr0 | switched_xstates;

	change_xcr0(from->xcr0, everything);
	xstate_save(from->xsave_area, switched_xstates);
	xstate_restore(to->xsave_area, switched_xstates);
	change_xcr0(everything, to->xcr0);
}

void context_switch(struct vcpu *from, struct vcpu *to)
{
	struct context *old = &from->context;
	const struct context *new = &to->context;

	virt->vcpu_unload(from);
	switch_xstate(old, new);
	for (unsigned i = 0; i < COUNT_OF(old->debug_address); i++) {
		old->debug_address[i] = register_read(REGISTER_DR0 + i);
		if (old->debug_address[i] != new->debug_address[i])
			register_write(REGISTER_DR0 + i, new->debug_address[i]);
	}
	for (unsigned i = 0; i < switched_msr_count; i++) {
		old->msr[i] = msr_read(switched_msrs[i]);
		if (old->msr[i] != new->msr[i])
			msr_write(switched_msrs[i], new->msr[i]);
	}
	virt->vcpu_load(to);
}
