/* Fills in a whole VMCS. Intel SDM, "Checks on VMX Controls and Host-State Area". */
#include "machine/machine.h"
#include "vmx/backend.h"
#include "zone/zone.h"

#define EPT_POINTER_FOUR_LEVELS_WRITE_BACK (3 << 3 | MEMORY_WRITE_BACK)
#define MAX_MILLISECONDS_PER_ENTRY 10ULL

/* A VMCS's format is the CPU's own, so a cleared page does not mean cleared fields. */
static const uint16_t zero_fields[] = {
	VMCS_PAGE_FAULT_MASK,	   VMCS_PAGE_FAULT_MATCH,    VMCS_CR3_TARGET_COUNT,
	VMCS_EXIT_MSR_STORE_COUNT, VMCS_EXIT_MSR_LOAD_COUNT, VMCS_ENTRY_MSR_LOAD_COUNT,
	VMCS_HOST_FS_BASE,	   VMCS_HOST_GS_BASE,	     VMCS_HOST_SYSENTER_CS,
	VMCS_HOST_SYSENTER_ESP,	   VMCS_HOST_SYSENTER_EIP,   VMCS_GUEST_SYSENTER_CS,
	VMCS_GUEST_SYSENTER_ESP,   VMCS_GUEST_SYSENTER_EIP,  VMCS_GUEST_DEBUGCTL,
	VMCS_GUEST_ACTIVITY,	   VMCS_GUEST_PENDING_DEBUG,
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

	for (unsigned segment = VMCS_ES; segment <= VMCS_GS; segment++)
		vmcs_write(VMCS_HOST_SELECTOR + 2 * segment,
			   segment == VMCS_CS ? tables.code_selector : tables.data_selector);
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

static void set_segment(enum vmcs_segment which, struct segment segment)
{
	vmcs_write(VMCS_GUEST_LIMIT + 2 * which, segment.limit);
	vmcs_write(VMCS_GUEST_BASE + 2 * which, segment.base);
	if (which < VMCS_GDT) {
		vmcs_write(VMCS_GUEST_SELECTOR + 2 * which, segment.selector);
		vmcs_write(VMCS_GUEST_ATTRIBUTES + 2 * which, segment.attributes);
	}
}

/*
 * The guest reads masked bits from the shadow and cannot change the real ones. VMX needs NE and
 * VMXE; the caches stay on; and a machine check without MCE would shut the host down.
 */
static void set_control_registers(const struct vcpu *vcpu)
{
	vmcs_write(VMCS_CR0_MASK, CR0_NE | CR0_CD | CR0_NW);
	vmcs_write(VMCS_CR0_SHADOW, vcpu->cr0);
	vmcs_write(VMCS_GUEST_CR0, vcpu->cr0 | CR0_NE);
	vmcs_write(VMCS_CR4_MASK, ~vmx_controls(vcpu)->cr4_allowed | (vcpu->zone ? CR4_MCE : 0));
	vmcs_write(VMCS_CR4_SHADOW, vcpu->cr4);
	vmcs_write(VMCS_GUEST_CR4, vcpu->cr4 | CR4_VMXE | CR4_MCE);
	vmcs_write(VMCS_GUEST_CR3, vcpu->cr3);
}

void vmx_vcpu_reset(struct vcpu *vcpu, const struct start_segments *segments)
{
	for (size_t i = 0; i < COUNT_OF(zero_fields); i++)
		vmcs_write(zero_fields[i], 0);
	set_controls(vcpu);
	set_host_state();
	for (unsigned segment = VMCS_ES; segment <= VMCS_GS; segment++)
		set_segment(segment, segment == VMCS_CS ? segments->code : segments->data);
	set_segment(VMCS_LDT, SEGMENT_LDT);
	set_segment(VMCS_TR, SEGMENT_TSS);
	set_segment(VMCS_GDT, segments->gdt);
	set_segment(VMCS_IDT, segments->idt);
	set_control_registers(vcpu);
	vmcs_write(VMCS_GUEST_RFLAGS, vcpu->rflags);
	vmcs_write(VMCS_GUEST_DR7, DR7_RESET);
}
