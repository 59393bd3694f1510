/* The local APIC's timer. It is only polled: dom0 makes sure of an exit when it is due. */
#ifndef HYPERVISOR_ZONE_APIC_TIMER_H
#define HYPERVISOR_ZONE_APIC_TIMER_H

#include "vcpu/vcpu.h"

/* False for #GP, also where the MSR is not the timer's. */
bool apic_timer_read(struct vcpu *vcpu, uint32_t msr, uint64_t *value);
bool apic_timer_write(struct vcpu *vcpu, uint32_t msr, uint64_t value);

/* Raises the timer's interrupt if it is due. */
void apic_timer_poll(struct vcpu *vcpu);

/* When it must next be polled, in the host's TSC; 0 for never. */
uint64_t apic_timer_deadline(const struct vcpu *vcpu);

#endif
