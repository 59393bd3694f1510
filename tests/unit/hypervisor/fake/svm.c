/* The fake machine's AMD-V. */
#include "fake/fake.h"
#include "svm/hardware.h"

#define ASID_COUNT 8
#define VMCB_STAR_WORD (0x600 / 8)

static const uint32_t vmload_msrs[] = {MSR_STAR, MSR_LSTAR, MSR_CSTAR, MSR_SFMASK,
				       MSR_KERNEL_GS_BASE};
static struct vmcb *entered;

void fake_svm_power_on(void)
{
	memcpy(&fake_cpuid(0, 0)->ebx, "Auth", 4);
	fake_cpuid(0x80000001, 0)->ecx |= BIT(2);
	*fake_cpuid(SVM_LEAF, 0) = (struct cpuid){1, ASID_COUNT, 0, SVM_FEATURE_NPT};
	fake_msr_everywhere(MSR_VM_CR, 0);
	fake_msr_everywhere(MSR_VM_HSAVE_PA, 0);
}

void svm_vmload(phys_t vmcb)
{
	for (size_t i = 0; i < COUNT_OF(vmload_msrs); i++)
		*fake_msr(vmload_msrs[i]) = ((uint64_t *)(fake.memory + vmcb))[VMCB_STAR_WORD + i];
}

void svm_vmsave(phys_t vmcb)
{
	for (size_t i = 0; i < COUNT_OF(vmload_msrs); i++)
		((uint64_t *)(fake.memory + vmcb))[VMCB_STAR_WORD + i] = *fake_msr(vmload_msrs[i]);
}

static bool traps_msr(uint32_t msr)
{
	uint32_t base = msr & ~0x1fffU, index = msr & 0x1fff;
	uint32_t offset = base == 0 ? 0 : base == 0xc0000000 ? 0x800 : 0x1000;

	if (base != 0 && base != 0xc0000000 && base != 0xc0010000)
		return true;
	return fake.memory[entered->msr_map + offset + index / 4] >> (index % 4 * 2) & 3;
}

static uint32_t exit_code_of(enum fake_opcode code)
{
	static const uint32_t codes[] = {
		[OP_NONE] = SVM_EXIT_INTR,
		[OP_LOAD... OP_LOAD_LINEAR] = SVM_EXIT_NPF,
		[OP_HYPERCALL] = SVM_EXIT_VMMCALL,
		[OP_CPUID] = SVM_EXIT_CPUID,
		[OP_RDMSR... OP_WRMSR] = SVM_EXIT_MSR,
		[OP_XSETBV] = SVM_EXIT_XSETBV,
		[OP_HALT] = SVM_EXIT_HLT,
		[OP_NMI] = SVM_EXIT_NMI,
		[OP_MACHINE_CHECK] = SVM_EXIT_EXCEPTION + VECTOR_MC,
		[OP_INIT] = SVM_EXIT_INIT,
		[OP_ALIGNMENT_CHECK] = SVM_EXIT_EXCEPTION + VECTOR_AC,
	};

	return codes[code];
}

void svm_run(phys_t address, uint64_t gpr[ALCOVE_GPR_COUNT])
{
	struct vmcb *vmcb = entered = (struct vmcb *)(fake.memory + address);
	bool is_zone = vmcb->interrupt_control & SVM_V_INTR_MASKING;

	assert_true(*fake_msr(MSR_EFER) & vmcb->efer & EFER_SVME);
	assert_in_range(vmcb->asid, 1, ASID_COUNT - 1);
	if (is_zone && fake.zone.next < fake.zone.count &&
	    fake.zone.ops[fake.zone.next].code == OP_REFUSE_ENTRY) {
		fake.zone.next++;
		vmcb->exit_code = SVM_EXIT_INVALID;
		return;
	}
	if (vmcb->tlb_control == SVM_FLUSH_ALL) {
		FAKE_CPU->tlb_count = 0;
		FAKE_CPU->flushes++;
	}
	gpr[ALCOVE_RAX] = vmcb->rax;

	struct fake_exit exit = fake_play((struct fake_entry){
		gpr, vmcb->asid, vmcb->nested_cr3, false, vmcb->injected_event, traps_msr});
	uint32_t code = exit_code_of(exit.op.code);

	/* What a zone does must be trapped for it to get here. */
	if (is_zone && code != SVM_EXIT_NPF)
		assert_true(vmcb->intercepts[code / 32] & BIT(code % 32));
	vmcb->rax = gpr[ALCOVE_RAX];
	vmcb->cpl = fake.privilege;
	vmcb->exit_code = code;
	vmcb->exit_info1 = exit.op.code == OP_WRMSR   ? 1
			   : exit.op.code == OP_STORE ? SVM_NPF_WRITE
						      : 0;
	vmcb->exit_info2 = exit.op.address;
	vmcb->interrupted_event = exit.interrupted_event;
	vmcb->rflags |= RFLAGS_IF;
}
