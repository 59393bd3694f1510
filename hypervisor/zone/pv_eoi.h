/*
 * Ends an interrupt without an exit, as Linux knows from KVM (Documentation/virt/kvm/x86/msr.rst).
 * The hypervisor sets a flag in the zone's memory, and the zone clears it in place of an EOI.
 */
#ifndef HYPERVISOR_ZONE_PV_EOI_H
#define HYPERVISOR_ZONE_PV_EOI_H

#include "vcpu/vcpu.h"

#define MSR_PV_EOI 0x4b564d04

/* False for #GP. */
bool pv_eoi_configure(struct vcpu *vcpu, uint64_t value);

/* For the interrupt that was just accepted. */
void pv_eoi_offer(struct vcpu *vcpu);

/* Ends that interrupt if the zone has, or else withdraws the offer. Due before any look at what is
 * in service. */
void pv_eoi_settle(struct vcpu *vcpu);

#endif
