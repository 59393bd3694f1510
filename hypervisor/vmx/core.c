/*
 * Fills in a whole VMCS, and reads the guest's part back. Intel SDM, "Checks on VMX Controls and
 * Host-State Area".
 */
#include "base/log.h"
#include "machine/machine.h"
#include "vmx/backend.h"
#include "zone/zone.h"

#define EPT_POINTER_FOUR_LEVELS_WRITE_BACK (3 << 3 | MEMORY_WRITE_BACK)
#define PINNED_CR0_BITS (CR0_NE | CR0_CD | CR0_NW)
#define SEGMENT_PRESENT BIT(7)
#define SEGMENT_UNUSABLE BIT(16)
#define MAX_MILLISECONDS_PER_ENTRY 10ULL

/* A VMCS's format is the CPU's own, so a cleared page does not mean cleared fields. */
static const uint16_t zero_fields[] = {
	VMCS_PAGE_FAULT_MASK,	   VMCS_PAGE_FAULT_MATCH,    VMCS_CR3_TARGET_COUNT,
	VMCS_EXIT_MSR_STORE_COUNT, VMCS_EXIT_MSR_LOAD_COUNT, VMCS_ENTRY_MSR_LOAD_COUNT,
	VMCS_HOST_FS_BASE,	   VMCS_HOST_GS_BASE,	     VMCS_HOST_SYSENTER_CS,
	VMCS_HOST_SYSENTER_ESP,	   VMCS_HOST_SYSENTER_EIP,   VMCS_GUEST_DEBUGCTL,
	VMCS_GUEST_ACTIVITY,
};

static void set_controls(const struct vcpu *vcpu)
{
	const struct vmx_controls *controls = vmx_controls(vcpu);

	vmcs_write(VMCS_PIN_CONTROLS, controls->pin);
	vmcs_write(VMCS_SECONDARY_CONTROLS, controls->secondary);
	vmcs_write(VMCS_EXIT_CONTROLS, controls->exit);
	/* From here on the CPU keeps the long mode bit up to date. */
	vmcs_write(VMCS_ENTRY_CONTROLS,
		   controls->entry | (vcpu->efer & EFER_LMA ? ON_ENTRY_LONG_MODE : 0));
	vmcs_write(VMCS_EXCEPTION_BITMAP, vcpu->zone ? ZONE_TRAPPED_EXCEPTIONS : 0);
	vmcs_write(VMCS_MSR_BITMAP, controls->msr_bitmap);
	vmcs_write(VMCS_TSC_OFFSET, vcpu->tsc_offset);
	vmcs_write(VMCS_EPT_POINTER, vcpu->nested_root | EPT_POINTER_FOUR_LEVELS_WRITE_BACK);
	vmcs_write(VMCS_LINK_POINTER, UINT64_MAX);
	if (controls->secondary & SECONDARY_XSAVES)
		vmcs_write(VMCS_XSS_EXITING, 0);
	/* The CPU adds what its slowest honest instruction needs. */
	if (controls->secondary & SECONDARY_NOTIFY_EXITS)
		vmcs_write(VMCS_NOTIFY_WINDOW, 0);
	/*
	 * Only a backstop, since every interrupt should make a zone exit. Bochs 2.7 holds them off
	 * when the zone is entered with IF clear.
	 */
	if (controls->pin & PIN_PREEMPTION_TIMER)
		vmcs_write(VMCS_PREEMPTION_TIMER,
			   MAX_MILLISECONDS_PER_ENTRY * vcpu->zone->tsc_khz >>
				   (msr_read(MSR_VMX_MISC) & MISC_TIMER_SHIFT));
}

/* The same on every CPU, but for RSP, which vmx_run writes each time. */
static void set_host_state(void)
{
	struct host_tables tables = host_tables();

	for (unsigned segment = ALCOVE_ES; segment <= ALCOVE_GS; segment++)
		vmcs_write(VMCS_HOST_SELECTOR + 2 * segment,
			   segment == ALCOVE_CS ? tables.code_selector : tables.data_selector);
	vmcs_write(VMCS_HOST_TR_SELECTOR, tables.tss_selector);
	vmcs_write(VMCS_HOST_TR_BASE, tables.tss);
	vmcs_write(VMCS_HOST_GDT_BASE, tables.gdt);
	vmcs_write(VMCS_HOST_IDT_BASE, tables.idt);
	vmcs_write(VMCS_HOST_CR0, register_read(REGISTER_CR0));
	vmcs_write(VMCS_HOST_CR3, register_read(REGISTER_CR3));
	vmcs_write(VMCS_HOST_CR4, register_read(REGISTER_CR4));
	vmcs_write(VMCS_HOST_PAT, msr_read(MSR_PAT));
	vmcs_write(VMCS_HOST_EFER, msr_read(MSR_EFER));
}

/* The core's segments are in the order of their fields. One that is unusable is not present. */
static void set_segments(const struct alcove_segment *segments)
{
	for (unsigned name = 0; name < ALCOVE_SEGMENTS; name++) {
		uint32_t attributes = segments[name].attributes;

		vmcs_write(VMCS_GUEST_LIMIT + 2 * name, segments[name].limit);
		vmcs_write(VMCS_GUEST_BASE + 2 * name, segments[name].base);
		if (name >= ALCOVE_GDT)
			continue;
		vmcs_write(VMCS_GUEST_SELECTOR + 2 * name, segments[name].selector);
		vmcs_write(VMCS_GUEST_ATTRIBUTES + 2 * name,
			   attributes | (attributes & SEGMENT_PRESENT ? 0 : SEGMENT_UNUSABLE));
	}
}

static void get_segments(struct alcove_segment *segments)
{
	for (unsigned name = 0; name < ALCOVE_SEGMENTS; name++) {
		segments[name].limit = vmcs_read(VMCS_GUEST_LIMIT + 2 * name);
		segments[name].base = vmcs_read(VMCS_GUEST_BASE + 2 * name);
		if (name >= ALCOVE_GDT)
			continue;

		uint32_t attributes = vmcs_read(VMCS_GUEST_ATTRIBUTES + 2 * name);

		segments[name].selector = vmcs_read(VMCS_GUEST_SELECTOR + 2 * name);
		segments[name].attributes =
			attributes & ~(attributes & SEGMENT_UNUSABLE ? SEGMENT_PRESENT : 0);
	}
}

static uint64_t pinned_cr4_bits(const struct vcpu *vcpu)
{
	return ~vmx_controls(vcpu)->cr4_allowed | (vcpu->zone ? CR4_MCE : 0);
}

/*
 * The guest reads pinned bits from the shadow and cannot change the real ones. VMX needs NE and
 * VMXE; the caches stay on; and a machine check without MCE would shut the host down.
 */
static void set_control_registers(const struct vcpu *vcpu, const struct alcove_vcpu_core *core)
{
	uint64_t cr4 = core->cr4 & vmx_controls(vcpu)->cr4_allowed;

	vmcs_write(VMCS_CR0_MASK, PINNED_CR0_BITS);
	vmcs_write(VMCS_CR0_SHADOW, core->cr0);
	vmcs_write(VMCS_GUEST_CR0, (core->cr0 & ~(uint64_t)PINNED_CR0_BITS) | CR0_NE);
	vmcs_write(VMCS_CR4_MASK, pinned_cr4_bits(vcpu));
	vmcs_write(VMCS_CR4_SHADOW, cr4);
	vmcs_write(VMCS_GUEST_CR4, cr4 | CR4_VMXE | CR4_MCE);
	vmcs_write(VMCS_GUEST_CR3, core->cr3);
}

static uint64_t as_guest_reads(uint16_t field, uint16_t shadow, uint64_t pinned)
{
	return (vmcs_read(field) & ~pinned) | (vmcs_read(shadow) & pinned);
}

void vmx_vcpu_reset(struct vcpu *vcpu)
{
	const struct alcove_vcpu_core *core = &vcpu->core;

	for (size_t i = 0; i < COUNT_OF(zero_fields); i++)
		vmcs_write(zero_fields[i], 0);
	memset(&vmx_vcpu(vcpu)->written, 0xff, sizeof(vmx_vcpu(vcpu)->written));
	set_controls(vcpu);
	set_host_state();
	set_segments(core->segments);
	set_control_registers(vcpu, core);
	vmcs_write(VMCS_GUEST_RFLAGS, core->rflags);
	vmcs_write(VMCS_GUEST_DR7, core->dr7);
	vmcs_write(VMCS_GUEST_PENDING_DEBUG, core->pending_debug);
	vmcs_write(VMCS_GUEST_SYSENTER_CS, core->sysenter_cs);
	vmcs_write(VMCS_GUEST_SYSENTER_ESP, core->sysenter_esp);
	vmcs_write(VMCS_GUEST_SYSENTER_EIP, core->sysenter_eip);
	vmx_vcpu(vcpu)->shadow = core->is_after_mov_ss ? BLOCKED_BY_MOV_SS : BLOCKED_BY_STI;
	/* The vCPU is loaded, so these live in the CPU. One that it refuses is left as it was. */
	for (unsigned i = 0; i < ALCOVE_SYSCALL_MSRS; i++)
		msr_try_write(vmx_syscall_msrs[i], core->syscall_msrs[i]);
	register_write(REGISTER_CR2, core->cr2);
	register_write(REGISTER_DR6, core->dr6);
}

void vmx_vcpu_read_core(struct vcpu *vcpu, struct alcove_vcpu_core *core)
{
	const struct vmx_vcpu *own = vmx_vcpu(vcpu);

	INVARIANT(vmx_make_current(heap_address(vcpu->control)));
	*core = (struct alcove_vcpu_core){
		.cr0 = as_guest_reads(VMCS_GUEST_CR0, VMCS_CR0_SHADOW, PINNED_CR0_BITS),
		.cr2 = own->cr2,
		.cr3 = vmcs_read(VMCS_GUEST_CR3),
		.cr4 = as_guest_reads(VMCS_GUEST_CR4, VMCS_CR4_SHADOW, pinned_cr4_bits(vcpu)),
		.rflags = vmcs_read(VMCS_GUEST_RFLAGS),
		.sysenter_esp = vmcs_read(VMCS_GUEST_SYSENTER_ESP),
		.sysenter_eip = vmcs_read(VMCS_GUEST_SYSENTER_EIP),
		.sysenter_cs = vmcs_read(VMCS_GUEST_SYSENTER_CS),
		.dr6 = own->dr6,
		.dr7 = vmcs_read(VMCS_GUEST_DR7),
		.pending_debug = vmcs_read(VMCS_GUEST_PENDING_DEBUG),
		.privilege = vcpu->privilege,
		.is_after_mov_ss = own->shadow == BLOCKED_BY_MOV_SS,
	};
	memcpy(core->syscall_msrs, own->syscall_msrs, sizeof(core->syscall_msrs));
	get_segments(core->segments);
	INVARIANT(vmx_clear(heap_address(vcpu->control)));
	INVARIANT(vmx_make_current(heap_address(this_cpu()->dom0->control)));
}
