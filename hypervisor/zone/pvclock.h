/* The paravirtual clock that Linux knows from KVM (Documentation/virt/kvm/x86/msr.rst). */
#ifndef HYPERVISOR_ZONE_PVCLOCK_H
#define HYPERVISOR_ZONE_PVCLOCK_H

#include "vcpu/vcpu.h"

#define MSR_PVCLOCK_WALL 0x4b564d00
#define MSR_PVCLOCK_TIME 0x4b564d01

enum outcome pvclock_write_time(struct vcpu *vcpu, uint64_t value);
enum outcome pvclock_write_wall(struct vcpu *vcpu, uint64_t value);

#endif
