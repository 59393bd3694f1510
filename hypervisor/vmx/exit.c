/* Turns a VM exit into a struct vm_exit. Intel SDM, "Basic VM-Exit Information". */
#include "machine/machine.h"
#include "vmx/backend.h"

#define EVENT_TYPE_ICEBP 0x500U
#define DR6_BREAKPOINTS 0xfULL
#define DR6_GENERAL_DETECT BIT(13)
#define DR6_SINGLE_STEP BIT(14)
#define DR7_GENERAL_DETECT BIT(13)

enum {
	MOV_TO_CR,
	MOV_FROM_CR
};

static void port_access(uint64_t qualification, struct vm_exit *exit)
{
	exit->kind = qualification & VMX_PORT_STRING ? EXIT_FORBIDDEN : EXIT_PORT;
	exit->address = qualification >> 16 & 0xffff;
	exit->size = (qualification & 7) + 1;
	exit->is_write = !(qualification & VMX_PORT_IN);
}

/* SDM, "Information About NMI Unblocking Due to IRET": the IRET will run again. */
static void block_nmis_again(struct vcpu *vcpu, uint64_t qualification)
{
	if ((qualification & IRET_UNBLOCKED_NMI) &&
	    !(vmcs_read(VMCS_INTERRUPTED_EVENT) & EVENT_VALID))
		vcpu->is_nmi_blocked = true;
}

static void nested_fault(struct vcpu *vcpu, uint64_t qualification, struct vm_exit *exit)
{
	bool is_final_access =
		!(~qualification & (VMX_EPT_HAS_LINEAR_ADDRESS | VMX_EPT_IS_FINAL_ACCESS));

	exit->kind = EXIT_NESTED_FAULT;
	exit->address = vmcs_read(VMCS_GUEST_PHYSICAL_ADDRESS);
	exit->is_write = qualification & VMX_EPT_WRITE;
	exit->is_fetch = (qualification & VMX_EPT_FETCH) || !is_final_access;
	block_nmis_again(vcpu, qualification);
}

/*
 * A write to CR0 or CR4 exits only if it differs from the shadow in a masked bit. With the shadow
 * updated it runs again without an exit, so the CPU does the checks and any change of mode.
 */
static enum exit_kind control_register(struct vcpu *vcpu, uint64_t qualification, unsigned length)
{
	unsigned number = qualification & 0xf;
	unsigned access = qualification >> 4 & 3;
	uint64_t *gpr = &vcpu->gpr[qualification >> 8 & 0xf];
	uint64_t value = vcpu->is_64bit ? *gpr : (uint32_t)*gpr;

	if (access == MOV_TO_CR && number == 0) {
		vmcs_write(VMCS_CR0_SHADOW, value);
	} else if (access == MOV_TO_CR && number == 4 &&
		   !(value & ~vmx_controls(vcpu)->cr4_allowed)) {
		vmcs_write(VMCS_CR4_SHADOW, value);
	} else if (access == MOV_TO_CR && number == 8 && value <= 0xf) {
		vcpu->apic.task_priority = value << 4;
		vcpu_skip_instruction(vcpu, length);
	} else if (access == MOV_FROM_CR && number == 8) {
		*gpr = vcpu->apic.task_priority >> 4;
		vcpu_skip_instruction(vcpu, length);
	} else {
		return EXIT_FORBIDDEN;
	}
	return EXIT_RESUME;
}

/* SDM, "Architectural State Before a VM Exit": a #DB that exits has changed neither DR6 nor DR7. */
static void finish_debug_exception(struct vcpu *vcpu, uint64_t qualification)
{
	uint64_t causes = qualification & (DR6_BREAKPOINTS | DR6_GENERAL_DETECT | DR6_SINGLE_STEP);

	register_write(REGISTER_DR6, (register_read(REGISTER_DR6) & ~DR6_BREAKPOINTS) | causes);
	vmcs_write(VMCS_GUEST_DR7, vmcs_read(VMCS_GUEST_DR7) & ~DR7_GENERAL_DETECT);
	/* Delivery ends a shadow anyway, and with one the entry would want a pending single step.
	 */
	vcpu->has_interrupt_shadow = false;
}

static enum exit_kind exception_or_nmi(struct vcpu *vcpu, uint64_t qualification, unsigned length)
{
	uint32_t event = vmcs_read(VMCS_EXIT_EVENT);
	unsigned vector = event & EVENT_VECTOR;

	if ((event & EVENT_TYPE) == EVENT_TYPE_NMI)
		return vmx_forward_nmi();
	if (vector == VECTOR_MC)
		return EXIT_MACHINE_CHECK;
	if ((event & EVENT_TYPE) == EVENT_TYPE_ICEBP)
		vcpu_skip_instruction(vcpu, length);
	if (vector == VECTOR_DB)
		finish_debug_exception(vcpu, qualification);
	event_raise_exception(vcpu, vector);
	return EXIT_RESUME;
}

static enum exit_kind plain_exit(unsigned reason)
{
	switch (reason) {
	case VMX_EXIT_INTERRUPT: /* not acknowledged, so it waits in the APIC for dom0 */
	case VMX_EXIT_PREEMPTION_TIMER:
	case VMX_EXIT_BUS_LOCK: /* it stalled every core, so the zone pays a trip through dom0 */
		return EXIT_HOST_EVENT;
	case VMX_EXIT_INTERRUPT_WINDOW:
	case VMX_EXIT_NMI_WINDOW:
		return EXIT_RESUME;
	case VMX_EXIT_TRIPLE_FAULT:
		return EXIT_TRIPLE_FAULT;
	case VMX_EXIT_INIT:
		return EXIT_INIT;
	case VMX_EXIT_HLT:
		return EXIT_HALT;
	case VMX_EXIT_VMCALL:
		return EXIT_HYPERCALL;
	case VMX_EXIT_CPUID:
		return EXIT_CPUID;
	case VMX_EXIT_RDMSR:
		return EXIT_MSR_READ;
	case VMX_EXIT_WRMSR:
		return EXIT_MSR_WRITE;
	case VMX_EXIT_XSETBV:
		return EXIT_XSETBV;
	case VMX_EXIT_INVD:
	case VMX_EXIT_WBINVD:
		return EXIT_CACHE_FLUSH;
	case VMX_EXIT_RDPMC:
		return EXIT_FORBIDDEN;
	case VMX_EXIT_GETSEC:
	case VMX_EXIT_VMCLEAR ... VMX_EXIT_VMXON:
	case VMX_EXIT_MWAIT:
	case VMX_EXIT_MONITOR:
	case VMX_EXIT_INVEPT:
	case VMX_EXIT_INVVPID:
	case VMX_EXIT_SEAMCALL:
	case VMX_EXIT_TDCALL:
		return EXIT_UNDEFINED;
	default:
		return EXIT_BAD_STATE;
	}
}

void vmx_translate_exit(struct vcpu *vcpu, struct vm_exit *exit)
{
	uint64_t qualification = vmcs_read(VMCS_EXIT_QUALIFICATION);
	unsigned reason = exit->code & VMX_EXIT_BASIC_REASON;

	exit->length = vmcs_read(VMCS_EXIT_INSTRUCTION_LENGTH);
	switch (reason) {
	case VMX_EXIT_EPT_VIOLATION:
		nested_fault(vcpu, qualification, exit);
		break;
	case VMX_EXIT_NOTIFY: /* one instruction kept interrupts out for too long */
		block_nmis_again(vcpu, qualification);
		exit->kind =
			qualification & NOTIFY_CONTEXT_IS_LOST ? EXIT_BAD_STATE : EXIT_HOST_EVENT;
		break;
	case VMX_EXIT_PORT:
		port_access(qualification, exit);
		break;
	case VMX_EXIT_CONTROL_REGISTER:
		exit->kind = control_register(vcpu, qualification, exit->length);
		break;
	case VMX_EXIT_EXCEPTION_OR_NMI:
		exit->kind = exception_or_nmi(vcpu, qualification, exit->length);
		break;
	default:
		exit->kind = plain_exit(reason);
		break;
	}
}
