/*
 * The only hypercalls of a zone: two that Linux knows from KVM, between the zone's own vCPUs
 * (Documentation/virt/kvm/x86/hypercalls.rst).
 */
#ifndef HYPERVISOR_ZONE_PV_CALLS_H
#define HYPERVISOR_ZONE_PV_CALLS_H

#include "vcpu/vcpu.h"

#define PV_CALL_UNHALT 5
#define PV_CALL_SEND_IPI 10

/* False, with nothing changed, if it is neither, or not from a zone's 64-bit kernel. */
bool pv_calls_serve(struct vcpu *caller);

#endif
