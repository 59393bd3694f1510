/* Turning VT-x on. Intel SDM, "Enabling and Entering VMX Operation". */
#include "machine/machine.h"
#include "vcpu/msr.h"
#include "vmx/backend.h"

#define EPT_ALL_ACCESS 0x7
#define EPT_IGNORE_PAT BIT(6)
#define EPT_TYPE_SHIFT 3

/* VME to OSXMMEXCPT, UMIP; FSGSBASE, PCIDE, OSXSAVE; SMEP, SMAP, PKE */
#define ZONE_CR4_BITS 0x770fff

struct vmx_host vmx_host;

static uint64_t leaf_bits(enum memory_type type)
{
	if (type == MEMORY_ZONE_RAM)
		return EPT_ALL_ACCESS | MEMORY_WRITE_BACK << EPT_TYPE_SHIFT | EPT_IGNORE_PAT;
	return EPT_ALL_ACCESS | type << EPT_TYPE_SHIFT;
}

static const struct pte_format ept_format = {.table_bits = EPT_ALL_ACCESS, .leaf_bits = leaf_bits};

#define EVERYONES_PIN (PIN_NMI_EXITS | PIN_VIRTUAL_NMIS)
#define EVERYONES_PRIMARY (PRIMARY_MSR_BITMAP | PRIMARY_SECONDARY)
#define ZONE_PRIMARY                                                                               \
	(PRIMARY_TSC_OFFSET | PRIMARY_HLT_EXITS | PRIMARY_MWAIT_EXITS | PRIMARY_RDPMC_EXITS |      \
	 PRIMARY_CR8_EXITS | PRIMARY_PORT_EXITS | PRIMARY_MONITOR_EXITS)
#define EXIT_CONTROLS                                                                              \
	(ON_EXIT_SAVE_DEBUG | ON_EXIT_64BIT_HOST | ON_EXIT_LOAD_PAT | ON_EXIT_SAVE_EFER |          \
	 ON_EXIT_LOAD_EFER)
#define ENTRY_CONTROLS (ON_ENTRY_LOAD_DEBUG | ON_ENTRY_LOAD_PAT | ON_ENTRY_LOAD_EFER)

/* The upper half of a control's MSR has the bits that may be set, the lower those that must be. */
#define MAY_SET(controls) ((uint64_t)(controls) << 32)

/* In this order, each MSR exists if the lines above it hold. */
static const struct {
	uint32_t msr;
	uint64_t bits;
	const char *name;
} requirements[] = {
	{MSR_VMX_PRIMARY, MAY_SET(PRIMARY_SECONDARY), "extended page tables (EPT)"},
	{MSR_VMX_SECONDARY, MAY_SET(SECONDARY_EPT), "extended page tables (EPT)"},
	{MSR_VMX_SECONDARY, MAY_SET(SECONDARY_UNRESTRICTED), "unrestricted guests"},
	{MSR_VMX_SECONDARY, MAY_SET(SECONDARY_WBINVD_EXITS), "WBINVD exiting"},
	{MSR_VMX_EPT_VPID, EPT_CAN_FOUR_LEVELS | EPT_CAN_WRITE_BACK, "four-level write-back EPT"},
	{MSR_VMX_EPT_VPID, EPT_CAN_2M_PAGES, "2 MiB pages in EPT"},
	{MSR_VMX_EPT_VPID, EPT_CAN_INVALIDATE_ALL, "all-context INVEPT"},
	{MSR_VMX_BASIC, BASIC_TRUE_CONTROLS, "the \"true\" control MSRs"},
	{MSR_VMX_TRUE_PIN, MAY_SET(EVERYONES_PIN | PIN_INTERRUPT_EXITS), "virtual NMIs"},
	{MSR_VMX_TRUE_PRIMARY,
	 MAY_SET(EVERYONES_PRIMARY | ZONE_PRIMARY | PRIMARY_INTERRUPT_WINDOW | PRIMARY_NMI_WINDOW),
	 "MSR bitmaps, or a basic execution control"},
	{MSR_VMX_TRUE_EXIT, MAY_SET(EXIT_CONTROLS), "PAT and EFER switching at exits"},
	{MSR_VMX_TRUE_ENTRY, MAY_SET(ENTRY_CONTROLS | ON_ENTRY_LONG_MODE),
	 "PAT and EFER switching at entries"},
};

static uint32_t negotiate(uint32_t msr, uint32_t wanted)
{
	uint64_t capability = msr_read(msr);

	return (wanted | (uint32_t)capability) & capability >> 32;
}

/* SDM, "MSR-Bitmap Address": low and high MSRs for reading, and then for writing. */
static phys_t make_msr_bitmap(bool traps_by_default, const uint32_t *others)
{
	uint8_t *map = heap_take(PAGE_BYTES, PAGE_BYTES);

	memset(map, traps_by_default ? 0xff : 0, PAGE_BYTES);
	for (; *others; others++) {
		bool is_high = *others >= 0xc0000000;
		uint32_t index = *others - (is_high ? 0xc0000000 : 0);
		uint32_t byte = (is_high ? 0x400 : 0) + index / 8;

		if (index < 0x2000) {
			map[byte] ^= BIT(index % 8);
			map[0x800 + byte] ^= BIT(index % 8);
		}
	}
	return heap_address(map);
}

static void choose_controls(bool has_vpid)
{
	/* Without the last two controls those instructions raise #UD, whatever CPUID says. */
	uint32_t secondary = SECONDARY_EPT | SECONDARY_UNRESTRICTED |
			     (has_vpid ? SECONDARY_VPID : 0) | SECONDARY_RDTSCP | SECONDARY_INVPCID;
	uint64_t cr4_possible = msr_read(MSR_VMX_CR4_FIXED1);

	vmx_host.dom0 = (struct vmx_controls){
		.pin = negotiate(MSR_VMX_TRUE_PIN, EVERYONES_PIN),
		.primary = negotiate(MSR_VMX_TRUE_PRIMARY, EVERYONES_PRIMARY),
		.secondary = negotiate(MSR_VMX_SECONDARY,
				       secondary | SECONDARY_XSAVES | SECONDARY_USER_WAIT),
		.exit = negotiate(MSR_VMX_TRUE_EXIT, EXIT_CONTROLS),
		.entry = negotiate(MSR_VMX_TRUE_ENTRY, ENTRY_CONTROLS),
		.cr4_allowed = cr4_possible & ~(uint64_t)(CR4_VMXE | CR4_SMXE),
		.msr_bitmap = make_msr_bitmap(false, msr_dom0_trapped),
	};
	vmx_host.zone = vmx_host.dom0;
	vmx_host.zone.pin |=
		negotiate(MSR_VMX_TRUE_PIN, PIN_INTERRUPT_EXITS | PIN_PREEMPTION_TIMER);
	vmx_host.zone.primary |= ZONE_PRIMARY;
	vmx_host.zone.secondary = negotiate(MSR_VMX_SECONDARY, secondary | SECONDARY_WBINVD_EXITS |
								       SECONDARY_BUS_LOCK_EXITS |
								       SECONDARY_NOTIFY_EXITS);
	vmx_host.zone.cr4_allowed &= ZONE_CR4_BITS;
	vmx_host.zone.msr_bitmap = make_msr_bitmap(true, msr_zone_direct);
}

static const char *probe(void)
{
	for (size_t i = 0; i < COUNT_OF(requirements); i++) {
		if (~msr_read(requirements[i].msr) & requirements[i].bits)
			return requirements[i].name;
	}
	uint64_t paging = msr_read(MSR_VMX_EPT_VPID);

	/* With no VPIDs the CPU flushes at every entry and exit, and tags go unused. */
	choose_controls(!(~paging & VPID_CAN_INVALIDATE_ALL));
	vmx_host.revision = msr_read(MSR_VMX_BASIC) & BASIC_REVISION;
	virt_limits = (struct virt_limits){UINT16_MAX,
					   paging & EPT_CAN_1G_PAGES ? GIB : LARGE_PAGE_BYTES};
	return NULL;
}

static const char *cpu_enable(void)
{
	uint64_t control = msr_read(MSR_FEATURE_CONTROL);

	if (!(control & FEATURE_CONTROL_LOCKED))
		msr_write(MSR_FEATURE_CONTROL,
			  control | FEATURE_CONTROL_VMX | FEATURE_CONTROL_LOCKED);
	else if (!(control & FEATURE_CONTROL_VMX))
		return "is locked off in the firmware; enable virtualisation in its settings";

	uint32_t *region = heap_take(PAGE_BYTES, PAGE_BYTES);

	*region = vmx_host.revision;
	register_write(REGISTER_CR4, register_read(REGISTER_CR4) | CR4_VMXE);
	return vmx_on(heap_address(region)) ? NULL : "refused VMXON";
}

static void flush_tlb(void)
{
	vmx_invalidate_all_ept();
	if (vmx_host.zone.secondary & SECONDARY_VPID)
		vmx_invalidate_all_vpids();
}

const struct virt_ops vmx_ops = {
	.name = "VT-x",
	.id = ALCOVE_BACKEND_VMX,
	.nested_format = &ept_format,
	.probe = probe,
	.cpu_enable = cpu_enable,
	.flush_tlb = flush_tlb,
	.vcpu_load = vmx_vcpu_load,
	.vcpu_unload = vmx_vcpu_unload,
	.vcpu_read_core = vmx_vcpu_read_core,
	.vcpu_reset = vmx_vcpu_reset,
	.vcpu_enter = vmx_vcpu_enter,
	.vcpu_set_fault_address = vmx_vcpu_set_fault_address,
};
