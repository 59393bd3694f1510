/* A VMCS may only be read field by field, so a template keeps its vCPUs as lists of values. */
#include "base/log.h"
#include "machine/machine.h"
#include "vmx/backend.h"

/* The guest's state that struct vcpu does not hold. Fields of one kind are numbered in twos. */
static const struct {
	uint16_t first, count;
} runs[] = {
	{VMCS_GUEST_SELECTOR, VMCS_TR + 1},
	{VMCS_GUEST_ATTRIBUTES, VMCS_TR + 1},
	{VMCS_GUEST_LIMIT, VMCS_IDT + 1},
	{VMCS_GUEST_BASE, VMCS_IDT + 1},
	{VMCS_GUEST_CR0, 3},
	{VMCS_CR0_SHADOW, 2},
	{VMCS_GUEST_DR7, 1},
	{VMCS_GUEST_PENDING_DEBUG, 3},
	{VMCS_GUEST_SYSENTER_CS, 1},
};

struct frozen {
	uint64_t values[COUNT_OF(runs)][VMCS_IDT + 1];
};

void vmx_vcpu_freeze(struct vcpu *vcpu)
{
	struct vmx_vcpu *own = vmx_vcpu(vcpu);
	struct frozen frozen = {0};

	if (!own->is_known)
		return;
	INVARIANT(vmx_make_current(heap_address(vcpu->control)));
	for (size_t run = 0; run < COUNT_OF(runs); run++) {
		for (unsigned i = 0; i < runs[run].count; i++)
			frozen.values[run][i] = vmcs_read(runs[run].first + 2 * i);
	}
	INVARIANT(vmx_clear(heap_address(vcpu->control)));
	INVARIANT(vmx_make_current(heap_address(this_cpu()->dom0->control)));
	*(struct frozen *)vcpu->control = frozen;
	own->is_known = false;
	own->is_frozen = true;
}

void vmx_initialise(struct vcpu *vcpu)
{
	struct vmx_vcpu *own = vmx_vcpu(vcpu);
	const struct frozen frozen = *(struct frozen *)vcpu->control;

	memset(vcpu->control, 0, PAGE_BYTES);
	*(uint32_t *)vcpu->control = vmx_host.revision;
	INVARIANT(vmx_clear(heap_address(vcpu->control)));
	INVARIANT(vmx_make_current(heap_address(vcpu->control)));
	own->is_known = true;
	if (!own->is_frozen) {
		own->dr6 = DR6_RESET;
		return;
	}
	vmx_vcpu_reset(vcpu, &vcpu->start);
	for (size_t run = 0; run < COUNT_OF(runs); run++) {
		for (unsigned i = 0; i < runs[run].count; i++)
			vmcs_write(runs[run].first + 2 * i, frozen.values[run][i]);
	}
}
