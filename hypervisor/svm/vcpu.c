/* Moves a vCPU's state into and out of its VMCB. */
#include "machine/machine.h"
#include "svm/backend.h"

/* The parts that the hypervisor writes only at a reset. */
#define NEVER_DIRTIED                                                                              \
	(SVM_CLEAN_PERMISSION_MAPS | SVM_CLEAN_DEBUG_REGISTERS | SVM_CLEAN_DESCRIPTOR_TABLES |     \
	 SVM_CLEAN_SEGMENTS | SVM_CLEAN_CR2)

static const uint8_t everyones_intercepts[] = {
	SVM_EXIT_INIT,	   SVM_EXIT_CPUID, SVM_EXIT_INVD,    SVM_EXIT_INVLPGA, SVM_EXIT_MSR,
	SVM_EXIT_SHUTDOWN, SVM_EXIT_VMRUN, SVM_EXIT_VMMCALL, SVM_EXIT_VMLOAD,  SVM_EXIT_VMSAVE,
	SVM_EXIT_STGI,	   SVM_EXIT_CLGI,  SVM_EXIT_SKINIT,
};

static const uint8_t zone_intercepts[] = {
	SVM_EXIT_INTR,	 SVM_EXIT_NMI,	   SVM_EXIT_VINTR, SVM_EXIT_RDPMC,
	SVM_EXIT_RSM,	 SVM_EXIT_HLT,	   SVM_EXIT_IOIO,  SVM_EXIT_FERR_FREEZE,
	SVM_EXIT_WBINVD, SVM_EXIT_MONITOR, SVM_EXIT_MWAIT, SVM_EXIT_MWAIT_ARMED,
	SVM_EXIT_XSETBV, SVM_EXIT_RDPRU,
};

static void set_intercept(struct vmcb *vmcb, unsigned code, bool is_on)
{
	vmcb->intercepts[code / 32] &= ~BIT(code % 32);
	vmcb->intercepts[code / 32] |= is_on ? BIT(code % 32) : 0;
}

void svm_vcpu_load(struct vcpu *vcpu)
{
	svm_vmload(heap_address(vcpu->control));
}

void svm_vcpu_unload(struct vcpu *vcpu)
{
	svm_vmsave(heap_address(vcpu->control));
}

static struct alcove_segment *segment_in(struct vmcb *vmcb, enum alcove_segment_name name)
{
	struct alcove_segment *segments[] = {&vmcb->es,	 &vmcb->cs, &vmcb->ss,	&vmcb->ds,
					     &vmcb->fs,	 &vmcb->gs, &vmcb->ldt, &vmcb->tr,
					     &vmcb->gdt, &vmcb->idt};

	return segments[name];
}

void svm_vcpu_read_core(struct vcpu *vcpu, struct alcove_vcpu_core *core)
{
	struct vmcb *vmcb = vcpu->control;

	*core = (struct alcove_vcpu_core){
		.cr0 = vmcb->cr0,
		.cr2 = vmcb->cr2,
		.cr3 = vmcb->cr3,
		.cr4 = vmcb->cr4,
		.rflags = vmcb->rflags,
		.sysenter_esp = vmcb->sysenter_esp,
		.sysenter_eip = vmcb->sysenter_eip,
		.sysenter_cs = vmcb->sysenter_cs,
		.spec_ctrl = vmcb->spec_ctrl,
		.dr6 = vmcb->dr6,
		.dr7 = vmcb->dr7,
		.privilege = vmcb->cpl,
	};
	memcpy(core->syscall_msrs, vmcb->syscall_msrs, sizeof(core->syscall_msrs));
	for (unsigned name = 0; name < ALCOVE_SEGMENTS; name++) {
		uint16_t packed = segment_in(vmcb, name)->attributes;

		core->segments[name] = *segment_in(vmcb, name);
		core->segments[name].attributes = (packed & 0xff) | (packed & 0xf00) << 4;
	}
}

static void set_controls(const struct vcpu *vcpu, struct vmcb *vmcb)
{
	for (size_t i = 0; i < COUNT_OF(everyones_intercepts); i++)
		set_intercept(vmcb, everyones_intercepts[i], true);
	for (size_t i = 0; vcpu->zone && i < COUNT_OF(zone_intercepts); i++)
		set_intercept(vmcb, zone_intercepts[i], true);
	vmcb->intercepts[SVM_EXIT_EXCEPTION / 32] = vcpu->zone ? ZONE_TRAPPED_EXCEPTIONS : 0;
	vmcb->port_map = svm_host.port_map;
	vmcb->msr_map = vcpu->zone ? svm_host.zone_msr_map : svm_host.dom0_msr_map;
	vmcb->nested_control = 1;
}

void svm_vcpu_reset(struct vcpu *vcpu)
{
	struct vmcb *vmcb = memset(vcpu->control, 0, PAGE_BYTES);
	const struct alcove_vcpu_core *core = &vcpu->core;

	*svm_vcpu(vcpu) = (struct svm_vcpu){0};
	set_controls(vcpu, vmcb);
	for (unsigned name = 0; name < ALCOVE_SEGMENTS; name++) {
		uint16_t spread = core->segments[name].attributes;

		*segment_in(vmcb, name) = core->segments[name];
		segment_in(vmcb, name)->attributes = (spread & 0xff) | (spread >> 4 & 0xf00);
	}
	vmcb->cr0 = core->cr0;
	vmcb->cr2 = core->cr2;
	vmcb->cr3 = core->cr3;
	vmcb->cr4 = core->cr4;
	vmcb->rflags = core->rflags;
	vmcb->sysenter_esp = core->sysenter_esp;
	vmcb->sysenter_eip = core->sysenter_eip;
	vmcb->sysenter_cs = core->sysenter_cs;
	vmcb->spec_ctrl = core->spec_ctrl;
	vmcb->dr6 = core->dr6;
	vmcb->dr7 = core->dr7;
	vmcb->cpl = core->privilege;
	memcpy(vmcb->syscall_msrs, core->syscall_msrs, sizeof(core->syscall_msrs));
	svm_vcpu_load(vcpu);
}

/*
 * The window is a virtual interrupt that is intercepted before it is taken. AMD has none for NMIs
 * and does not block injected ones, so that is done here: from the injection until the guest is
 * seen past its next IRET. An NMI that had to wait goes in at the first exit after that.
 */
static void set_zone_interrupts(struct vcpu *vcpu, struct vmcb *vmcb)
{
	vmcb->interrupt_control = SVM_V_INTR_MASKING | vcpu->apic.task_priority >> 4;
	if (vcpu->wants_interrupt_window)
		vmcb->interrupt_control |= SVM_V_IRQ | SVM_V_HIGHEST_PRIORITY | SVM_V_IGNORE_TPR;
	if (vcpu->event.info == EVENT_NMI)
		vcpu->is_nmi_blocked = true;
	set_intercept(vmcb, SVM_EXIT_IRET, vcpu->is_nmi_blocked && !svm_vcpu(vcpu)->is_leaving_nmi);
}

static void get_zone_interrupts(struct vcpu *vcpu, const struct vmcb *vmcb)
{
	struct svm_vcpu *own = svm_vcpu(vcpu);
	uint32_t cr8 = vmcb->interrupt_control & SVM_V_TPR;

	if (cr8 != vcpu->apic.task_priority >> 4)
		vcpu->apic.task_priority = cr8 << 4;
	if (own->is_leaving_nmi && vmcb->rip != own->nmi_iret_rip)
		own->is_leaving_nmi = vcpu->is_nmi_blocked = false;
}

/* APM, "VMCB State Caching": nothing is clean in a new VMCB, or on another CPU. */
static uint64_t clean_bits(struct vcpu *vcpu)
{
	struct tlb_tag last = svm_vcpu(vcpu)->last_tag;
	bool has_stayed = last.cpu == vcpu->tag.cpu && last.number == vcpu->tag.number &&
			  last.generation == vcpu->tag.generation;

	svm_vcpu(vcpu)->last_tag = vcpu->tag;
	return has_stayed && (svm_host.features & SVM_FEATURE_CLEAN_BITS) ? NEVER_DIRTIED : 0;
}

static void put_state(struct vcpu *vcpu, struct vmcb *vmcb)
{
	vmcb->rax = vcpu->gpr[ALCOVE_RAX];
	vmcb->rsp = vcpu->gpr[ALCOVE_RSP];
	vmcb->rip = vcpu->rip;
	vmcb->efer = vcpu->efer | EFER_SVME;
	vmcb->pat = vcpu->pat;
	vmcb->tsc_offset = vcpu->tsc_offset;
	vmcb->nested_cr3 = vcpu->nested_root;
	vmcb->asid = vcpu->tag.number;
	vmcb->clean_bits = clean_bits(vcpu);
	vmcb->interrupt_shadow = vcpu->has_interrupt_shadow;
	vmcb->injected_event = vcpu->event.info;
	vmcb->injected_error_code = vcpu->event.error_code;
	if (vcpu->zone) {
		/* Without it, a machine check would shut the CPU down. */
		vmcb->cr4 |= CR4_MCE;
		set_zone_interrupts(vcpu, vmcb);
	}
}

static void get_state(struct vcpu *vcpu, const struct vmcb *vmcb)
{
	vcpu->gpr[ALCOVE_RAX] = vmcb->rax;
	vcpu->gpr[ALCOVE_RSP] = vmcb->rsp;
	vcpu->rip = vmcb->rip;
	vcpu->efer = vmcb->efer & ~(uint64_t)EFER_SVME;
	vcpu->rflags = vmcb->rflags;
	vcpu->cr0 = vmcb->cr0;
	vcpu->cr3 = vmcb->cr3;
	vcpu->cr4 = vmcb->cr4;
	vcpu->privilege = vmcb->cpl;
	vcpu->is_64bit = (vmcb->efer & EFER_LMA) && (vmcb->cs.attributes & SVM_SEGMENT_LONG);
	vcpu->has_interrupt_shadow = vmcb->interrupt_shadow & 1;
	event_note_interrupted(vcpu, vmcb->interrupted_event, vmcb->interrupted_error_code);
	if (vcpu->zone)
		get_zone_interrupts(vcpu, vmcb);
}

void svm_vcpu_enter(struct vcpu *vcpu, struct vm_exit *exit)
{
	struct vmcb *vmcb = vcpu->control;
	struct cpu *cpu = this_cpu();

	put_state(vcpu, vmcb);
	vmcb->tlb_control = cpu->flush_is_due ? SVM_FLUSH_ALL : 0;
	svm_run(heap_address(vmcb), vcpu->gpr);
	exit->code = vmcb->exit_code;
	/* A refused VMRUN may not have flushed, and may have saved our state over the guest's. */
	if (vmcb->exit_code == SVM_EXIT_INVALID) {
		exit->kind = EXIT_BAD_STATE;
		return;
	}
	cpu->flush_is_due = false;
	get_state(vcpu, vmcb);
	svm_translate_exit(vcpu, exit);
}

void svm_vcpu_set_fault_address(struct vcpu *vcpu, uint64_t address)
{
	((struct vmcb *)vcpu->control)->cr2 = address;
	/* So that nothing counts as clean at the next entry. */
	svm_vcpu(vcpu)->last_tag = (struct tlb_tag){0};
}
