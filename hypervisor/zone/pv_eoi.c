#include "zone/pv_eoi.h"

#include "zone/ram.h"

#define ENABLED 1ULL
#define RESERVED 2ULL
#define MAY_SKIP_EOI 1

static bool swap_flag(struct vcpu *vcpu, uint8_t *flag)
{
	return ram_swap_byte(vcpu->zone, GPA(vcpu->apic.pv_eoi_msr & ~ENABLED), flag);
}

bool pv_eoi_configure(struct vcpu *vcpu, uint64_t value)
{
	if ((value & RESERVED) || ((value & ENABLED) && !ram_contains(vcpu->zone, GPA(value))))
		return false;
	pv_eoi_settle(vcpu);
	vcpu->apic.pv_eoi_msr = value;
	return true;
}

/* An interrupt that waits behind this one needs the EOI's exit to be delivered. */
void pv_eoi_offer(struct vcpu *vcpu)
{
	struct apic *apic = &vcpu->apic;

	apic->is_pv_eoi_offered = (apic->pv_eoi_msr & ENABLED) && !apic_has_requests(apic) &&
				  swap_flag(vcpu, &(uint8_t){MAY_SKIP_EOI});
}

/* A flag that is out of reach counts as cleared, or the vCPU could sleep behind it for ever. */
void pv_eoi_settle(struct vcpu *vcpu)
{
	uint8_t flag = 0;

	if (!vcpu->apic.is_pv_eoi_offered)
		return;
	vcpu->apic.is_pv_eoi_offered = false;
	if (!swap_flag(vcpu, &flag) || !(flag & MAY_SKIP_EOI))
		apic_end_interrupt(&vcpu->apic);
}
