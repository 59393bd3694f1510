/* Turns a #VMEXIT into a struct vm_exit. */
#include "machine/machine.h"
#include "svm/backend.h"

#define MCG_STATUS_IN_PROGRESS BIT(2)

static void instruction(const struct vmcb *vmcb, struct vm_exit *exit, enum exit_kind kind,
			unsigned plain_length)
{
	uint64_t reported_length = vmcb->next_rip - vmcb->rip;
	bool is_reported = (svm_host.features & SVM_FEATURE_NEXT_RIP) && vmcb->next_rip;

	/* Without next-RIP, a guest that adds useless prefixes derails only itself. */
	exit->kind = kind;
	exit->length = is_reported ? reported_length : plain_length;
}

/* APM, "IOIO Intercepts". */
static void port_access(const struct vmcb *vmcb, struct vm_exit *exit)
{
	exit->kind = vmcb->exit_info1 & SVM_IOIO_STRING ? EXIT_FORBIDDEN : EXIT_PORT;
	exit->address = vmcb->exit_info1 >> 16 & 0xffff;
	exit->size = vmcb->exit_info1 >> 4 & 7;
	exit->is_write = !(vmcb->exit_info1 & SVM_IOIO_IN);
	exit->length = vmcb->exit_info2 - vmcb->rip;
}

static void nested_fault(const struct vmcb *vmcb, struct vm_exit *exit)
{
	exit->kind = EXIT_NESTED_FAULT;
	exit->address = vmcb->exit_info2;
	exit->is_write = vmcb->exit_info1 & SVM_NPF_WRITE;
	exit->is_fetch = vmcb->exit_info1 & (SVM_NPF_FETCH | SVM_NPF_GUEST_WALK);
}

static bool is_machine_check_in_progress(void)
{
	uint64_t status;

	return msr_try_read(MSR_MCG_STATUS, &status) && (status & MCG_STATUS_IN_PROGRESS);
}

static enum exit_kind plain_exit(struct vcpu *vcpu, uint32_t code)
{
	switch (code) {
	case SVM_EXIT_INTR:
	case SVM_EXIT_NMI:
		/* Both stay pending while GIF is clear, and dom0 takes them as it resumes. */
		return EXIT_HOST_EVENT;
	case SVM_EXIT_VINTR:
		return EXIT_RESUME;
	case SVM_EXIT_IRET:
		svm_vcpu(vcpu)->is_leaving_nmi = true;
		svm_vcpu(vcpu)->nmi_iret_rip = vcpu->rip;
		return EXIT_RESUME;
	case SVM_EXIT_EXCEPTION + VECTOR_DB:
	case SVM_EXIT_EXCEPTION + VECTOR_AC:
		event_raise_exception(vcpu, code - SVM_EXIT_EXCEPTION);
		return EXIT_RESUME;
	case SVM_EXIT_EXCEPTION + VECTOR_MC:
		return EXIT_MACHINE_CHECK;
	case SVM_EXIT_INIT:
		return EXIT_INIT;
	case SVM_EXIT_SHUTDOWN:
		/* A zone can clear CR4.MCE, and a machine check then arrives as this. */
		return is_machine_check_in_progress() ? EXIT_MACHINE_CHECK : EXIT_TRIPLE_FAULT;
	case SVM_EXIT_RDPMC:
		return EXIT_FORBIDDEN;
	case SVM_EXIT_RSM:
	case SVM_EXIT_INVLPGA:
	case SVM_EXIT_VMRUN:
	case SVM_EXIT_VMLOAD ... SVM_EXIT_SKINIT:
	case SVM_EXIT_MONITOR ... SVM_EXIT_MWAIT_ARMED:
	case SVM_EXIT_RDPRU:
		return EXIT_UNDEFINED;
	default:
		return EXIT_BAD_STATE;
	}
}

void svm_translate_exit(struct vcpu *vcpu, struct vm_exit *exit)
{
	const struct vmcb *vmcb = vcpu->control;

	switch (vmcb->exit_code) {
	case SVM_EXIT_NPF:
		nested_fault(vmcb, exit);
		break;
	case SVM_EXIT_IOIO:
		port_access(vmcb, exit);
		break;
	case SVM_EXIT_MSR:
		instruction(vmcb, exit, vmcb->exit_info1 ? EXIT_MSR_WRITE : EXIT_MSR_READ, 2);
		break;
	case SVM_EXIT_VMMCALL:
		instruction(vmcb, exit, EXIT_HYPERCALL, 3);
		break;
	case SVM_EXIT_CPUID:
		instruction(vmcb, exit, EXIT_CPUID, 2);
		break;
	case SVM_EXIT_HLT:
		instruction(vmcb, exit, EXIT_HALT, 1);
		break;
	case SVM_EXIT_XSETBV:
		instruction(vmcb, exit, EXIT_XSETBV, 3);
		break;
	case SVM_EXIT_INVD:
	case SVM_EXIT_WBINVD:
		instruction(vmcb, exit, EXIT_CACHE_FLUSH, 2);
		break;
	default:
		exit->kind = plain_exit(vcpu, vmcb->exit_code);
		break;
	}
}
