/* Moves a vCPU's state into and out of its VMCS. */
#include "base/lock.h"
#include "base/log.h"
#include "machine/machine.h"
#include "vmx/backend.h"

const uint32_t vmx_syscall_msrs[ALCOVE_SYSCALL_MSRS] = {
	MSR_STAR, MSR_LSTAR, MSR_CSTAR, MSR_SFMASK, MSR_KERNEL_GS_BASE,
};

void vmx_vcpu_load(struct vcpu *vcpu)
{
	struct vmx_vcpu *own = vmx_vcpu(vcpu);

	if (!own->is_known) {
		*(uint32_t *)vcpu->control = vmx_host.revision;
		INVARIANT(vmx_clear(heap_address(vcpu->control)));
		own->is_known = true;
	}
	INVARIANT(vmx_make_current(heap_address(vcpu->control)));
	for (unsigned i = 0; i < ALCOVE_SYSCALL_MSRS; i++)
		msr_write(vmx_syscall_msrs[i], own->syscall_msrs[i]);
	register_write(REGISTER_CR2, own->cr2);
	register_write(REGISTER_DR6, own->dr6);
}

void vmx_vcpu_unload(struct vcpu *vcpu)
{
	struct vmx_vcpu *own = vmx_vcpu(vcpu);

	for (unsigned i = 0; i < ALCOVE_SYSCALL_MSRS; i++)
		own->syscall_msrs[i] = msr_read(vmx_syscall_msrs[i]);
	own->cr2 = register_read(REGISTER_CR2);
	own->dr6 = register_read(REGISTER_DR6);
	/*
	 * A VMCS may move to another CPU, or be freed, only after a VMCLEAR on this one. The
	 * hypervisor cannot ask another CPU for that later, so it is done now.
	 */
	if (vcpu->zone) {
		INVARIANT(vmx_clear(heap_address(vcpu->control)));
		own->is_launched = false;
	}
}

static uint32_t window_controls(const struct vcpu *vcpu, uint32_t blocking)
{
	uint32_t controls = vcpu->wants_interrupt_window ? PRIMARY_INTERRUPT_WINDOW : 0;

	if (!vcpu->wants_nmi_window)
		return controls;
	/* Some CPUs open the NMI window in STI's shadow, where we would not inject, for ever. */
	return controls |
	       (blocking & BLOCKED_BY_STI ? PRIMARY_INTERRUPT_WINDOW : PRIMARY_NMI_WINDOW);
}

/* Under another hypervisor, a write to most fields is an exit to that one. */
static void update_field(uint16_t field, uint64_t *written, uint64_t value)
{
	if (*written != value)
		vmcs_write(field, *written = value);
}

static void put_state(struct vcpu *vcpu)
{
	struct vmx_vcpu *own = vmx_vcpu(vcpu);
	uint32_t blocking = vcpu->has_interrupt_shadow ? own->shadow : 0;

	/* An NMI that was cut short has blocked NMIs already, and could not be injected again. */
	if (vcpu->is_nmi_blocked && vcpu->event.info != EVENT_NMI)
		blocking |= BLOCKED_BY_NMI;
	vmcs_write(VMCS_GUEST_BLOCKING, blocking);
	update_field(VMCS_PRIMARY_CONTROLS, &own->written.controls,
		     vmx_controls(vcpu)->primary | window_controls(vcpu, blocking));
	vmcs_write(VMCS_GUEST_RSP, vcpu->gpr[ALCOVE_RSP]);
	vmcs_write(VMCS_GUEST_RIP, vcpu->rip);
	update_field(VMCS_GUEST_EFER, &own->written.efer, vcpu->efer);
	update_field(VMCS_GUEST_PAT, &own->written.pat, vcpu->pat);
	vmcs_write(VMCS_ENTRY_EVENT, vcpu->event.info);
	if (vcpu->event.info & EVENT_HAS_ERROR_CODE)
		vmcs_write(VMCS_ENTRY_ERROR_CODE, vcpu->event.error_code);
	if (vmx_controls(vcpu)->secondary & SECONDARY_VPID)
		update_field(VMCS_VPID, &own->written.vpid, vcpu->tag.number);
}

static void get_state(struct vcpu *vcpu)
{
	uint32_t blocking = vmcs_read(VMCS_GUEST_BLOCKING);

	vcpu->gpr[ALCOVE_RSP] = vmcs_read(VMCS_GUEST_RSP);
	vcpu->rip = vmcs_read(VMCS_GUEST_RIP);
	vcpu->efer = vmx_vcpu(vcpu)->written.efer = vmcs_read(VMCS_GUEST_EFER);
	vcpu->rflags = vmcs_read(VMCS_GUEST_RFLAGS);
	vcpu->cr0 = vmcs_read(VMCS_GUEST_CR0);
	vcpu->cr3 = vmcs_read(VMCS_GUEST_CR3);
	vcpu->cr4 = vmcs_read(VMCS_GUEST_CR4);
	/* The privilege level is SS's, not CS's. */
	vcpu->privilege = vmcs_read(VMCS_GUEST_ATTRIBUTES + 2 * ALCOVE_SS) >> 5 & 3;
	vcpu->is_64bit = (vcpu->efer & EFER_LMA) &&
			 (vmcs_read(VMCS_GUEST_ATTRIBUTES + 2 * ALCOVE_CS) & VMX_SEGMENT_LONG);
	vmx_vcpu(vcpu)->shadow = blocking & (BLOCKED_BY_STI | BLOCKED_BY_MOV_SS);
	vcpu->has_interrupt_shadow = vmx_vcpu(vcpu)->shadow;
	vcpu->is_nmi_blocked = blocking & BLOCKED_BY_NMI;
	event_note_interrupted(vcpu, vmcs_read(VMCS_INTERRUPTED_EVENT),
			       vmcs_read(VMCS_INTERRUPTED_ERROR_CODE));
}

enum exit_kind vmx_forward_nmi(void)
{
	shared_store(&this_cpu()->dom0->nmi_is_pending, true);
	return EXIT_HOST_EVENT;
}

void vmx_vcpu_enter(struct vcpu *vcpu, struct vm_exit *exit)
{
	struct cpu *cpu = this_cpu();

	put_state(vcpu);
	switch (vmx_run(vcpu->gpr, vmx_vcpu(vcpu)->is_launched, &cpu->nmi_arrived)) {
	case VMX_RUN_NMI:
		shared_store(&cpu->nmi_arrived, false);
		exit->kind = vmx_forward_nmi();
		return;
	case VMX_RUN_REFUSED:
		exit->kind = EXIT_BAD_STATE;
		exit->code = vmcs_read(VMCS_INSTRUCTION_ERROR) << 32;
		return;
	case VMX_RUN_EXITED:
		break;
	}
	exit->code = vmcs_read(VMCS_EXIT_REASON);
	/* A failed entry saves no state, and leaves the event undelivered. */
	if (exit->code & VMX_EXIT_ENTRY_FAILED) {
		bool is_machine_check =
			(exit->code & VMX_EXIT_BASIC_REASON) == VMX_EXIT_ENTRY_MACHINE_CHECK;

		exit->kind = is_machine_check ? EXIT_MACHINE_CHECK : EXIT_BAD_STATE;
		return;
	}
	vmx_vcpu(vcpu)->is_launched = true;
	get_state(vcpu);
	vmx_translate_exit(vcpu, exit);
}

/* VT-x does not switch CR2. */
void vmx_vcpu_set_fault_address(struct vcpu *vcpu, uint64_t address)
{
	(void)vcpu;
	register_write(REGISTER_CR2, address);
}
