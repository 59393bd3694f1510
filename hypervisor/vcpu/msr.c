#include "vcpu/msr.h"

#include "machine/machine.h"
#include "zone/pv_eoi.h"
#include "zone/pvclock.h"

#define OUTER_HYPERVISOR_MSRS 0x40000000
#define SYSCFG_FIXED_MTRR_BITS (BIT(18) | BIT(19))

/* The "not affected" bits, RSBA, enhanced IBRS and RRSBA; none that announces another MSR. */
#define ZONE_ARCH_CAPABILITIES 0x1d1ae177ULL

/* Switched by the back ends, but for the last three: context.c has two, and one holds nothing. */
const uint32_t msr_zone_direct[] = {
	MSR_FS_BASE,	    MSR_GS_BASE,
	MSR_KERNEL_GS_BASE, MSR_STAR,
	MSR_LSTAR,	    MSR_CSTAR,
	MSR_SFMASK,	    MSR_SYSENTER_CS,
	MSR_SYSENTER_ESP,   MSR_SYSENTER_EIP,
	MSR_TSC_AUX,	    MSR_SPEC_CTRL,
	MSR_PRED_CMD,	    0,
};

/* The first two are emulated. The rest could move or overwrite the hypervisor, and are pinned. */
/* clang-format off */
const uint32_t msr_dom0_trapped[] = {
	MSR_EFER, MSR_PAT,
	MSR_TSC_RATIO, MSR_VM_CR, MSR_VM_HSAVE_PA,
	MSR_INTEL_MICROCODE, MSR_AMD_MICROCODE,
	/* Where RAM and devices are: the APIC, AMD's I/O ranges, tops of memory and PCI window. */
	MSR_APIC_BASE, MSR_SYSCFG, 0xc0010016, 0xc0010017, 0xc0010018, 0xc0010019,
	0xc001001a, 0xc001001d, 0xc0010058,
	/* AMD's system management mode. */
	0xc0010111, 0xc0010112, 0xc0010113, 0xc0010116,
	/* Intel's processor trace, debug store and hardware feedback, which write to memory. */
	0x570, 0x600, 0x17d0,
	/* The old clock of a KVM beneath this hypervisor, which does too. */
	0x11, 0x12,
	0,
};
/* clang-format on */

/* Linux uses these by CPU family, whatever CPUID says. Writes are dropped. */
static const struct constant_msr {
	uint32_t msr;
	uint64_t value;
} zone_constants[] = {
	{0x17, 0},			     /* PLATFORM_ID */
	{MSR_FEATURE_CONTROL, BIT(0)},	     /* locked, with nothing enabled */
	{0x8b, 0},			     /* the microcode revision */
	{0xce, 0},			     /* PLATFORM_INFO */
	{0x140, 0},			     /* MISC_FEATURES_ENABLES */
	{0x1a0, BIT(0) | BIT(11) | BIT(12)}, /* MISC_ENABLE: fast strings, no BTS, no PEBS */
	{MSR_DEBUGCTL, 0},
	{MSR_SYSCFG, 0},
	{0xc0010015, BIT(24)}, /* HWCR: the TSC counts at a fixed rate */
	{0xc001001f, 0},       /* NB_CFG */
	{0xc0011029, BIT(1)},  /* DE_CFG: LFENCE serialises, as dom0 has set it to */
};

static const struct constant_msr *find_constant(uint32_t msr)
{
	for (size_t i = 0; i < COUNT_OF(zone_constants); i++) {
		if (zone_constants[i].msr == msr)
			return &zone_constants[i];
	}
	return NULL;
}

static bool is_trapped_for_dom0(uint32_t msr)
{
	for (const uint32_t *trapped = msr_dom0_trapped; *trapped; trapped++) {
		if (*trapped == msr)
			return true;
	}
	return false;
}

static bool dom0_read(uint32_t msr, uint64_t *value)
{
	return msr != MSR_TSC_RATIO && msr != MSR_VM_CR && msr != MSR_VM_HSAVE_PA &&
	       msr_try_read(msr, value);
}

static bool dom0_write(uint32_t msr, uint64_t value)
{
	uint64_t free_bits = msr == MSR_APIC_BASE ? APIC_BASE_X2APIC | APIC_BASE_ENABLED
			     : msr == MSR_SYSCFG  ? SYSCFG_FIXED_MTRR_BITS
						  : 0;
	uint64_t old;

	/* Those of a hypervisor beneath this one name memory for it to write to. */
	if (msr >> 28 == OUTER_HYPERVISOR_MSRS >> 28)
		return false;
	if (!is_trapped_for_dom0(msr))
		return msr_try_write(msr, value);
	if (!dom0_read(msr, &old) || ((value ^ old) & ~free_bits))
		return false;
	return value == old || msr_try_write(msr, value);
}

static bool is_apic_msr(uint32_t msr)
{
	return msr == MSR_APIC_BASE || msr == MSR_TSC_DEADLINE ||
	       (msr >= MSR_X2APIC_FIRST && msr <= MSR_X2APIC_LAST);
}

static bool zone_read(struct vcpu *vcpu, uint32_t msr, uint64_t *value)
{
	if (is_apic_msr(msr))
		return apic_read(vcpu, msr, value);
	switch (msr) {
	case MSR_TSC:
		*value = tsc_read() + vcpu->tsc_offset;
		return true;
	case MSR_PVCLOCK_TIME:
		*value = vcpu->pvclock_msr;
		return true;
	case MSR_PV_EOI:
		*value = vcpu->apic.pv_eoi_msr;
		return true;
	case MSR_ARCH_CAPABILITIES:
		if (!msr_try_read(msr, value))
			return false;
		*value &= ZONE_ARCH_CAPABILITIES;
		return true;
	default:
		break;
	}
	const struct constant_msr *constant = find_constant(msr);

	if (constant)
		*value = constant->value;
	return constant;
}

bool msr_guest_read(struct vcpu *vcpu, uint32_t msr, uint64_t *value)
{
	if (msr == MSR_EFER || msr == MSR_PAT) {
		*value = msr == MSR_EFER ? vcpu->efer : vcpu->visible_pat;
		return true;
	}
	if (vcpu->zone)
		return zone_read(vcpu, msr, value);
	return dom0_read(msr, value);
}

static bool write_efer(struct vcpu *vcpu, uint64_t value)
{
	uint64_t allowed = vcpu->zone ? ZONE_EFER_BITS : ~(uint64_t)EFER_SVME;

	if ((value & ~allowed) || ((vcpu->cr0 & CR0_PG) && ((value ^ vcpu->efer) & EFER_LME)))
		return false;
	/* The CPU would have flushed, had the write not been trapped. */
	if ((value ^ vcpu->efer) & EFER_NXE)
		vcpu->tag = (struct tlb_tag){0};
	vcpu->efer = (value & ~(uint64_t)EFER_LMA) | (vcpu->efer & EFER_LMA);
	return true;
}

static bool write_pat(struct vcpu *vcpu, uint64_t value)
{
	for (unsigned shift = 0; shift < 64; shift += 8) {
		uint8_t type = value >> shift;

		if (type > 7 || type == 2 || type == 3)
			return false;
	}
	vcpu->visible_pat = value;
	if (!vcpu->zone)
		vcpu->pat = value;
	return true;
}

static bool write_register(struct vcpu *vcpu, uint32_t msr, uint64_t value)
{
	if (msr == MSR_EFER)
		return write_efer(vcpu, value);
	if (msr == MSR_PAT)
		return write_pat(vcpu, value);
	if (!vcpu->zone)
		return dom0_write(msr, value);
	if (is_apic_msr(msr))
		return apic_write(vcpu, msr, value);
	if (msr == MSR_PV_EOI)
		return pv_eoi_configure(vcpu, value);
	return find_constant(msr);
}

enum outcome msr_guest_write(struct vcpu *vcpu, uint32_t msr, uint64_t value)
{
	if (vcpu->zone && msr == MSR_PVCLOCK_TIME)
		return pvclock_write_time(vcpu, value);
	if (vcpu->zone && msr == MSR_PVCLOCK_WALL)
		return pvclock_write_wall(vcpu, value);
	return write_register(vcpu, msr, value) ? OUTCOME_DONE : OUTCOME_FAULT;
}
