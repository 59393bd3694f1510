/* The paravirtual clock that Linux knows from KVM (Documentation/virt/kvm/x86/msr.rst). */
#ifndef HYPERVISOR_ZONE_PVCLOCK_H
#define HYPERVISOR_ZONE_PVCLOCK_H

#include "vcpu/vcpu.h"

#define MSR_PVCLOCK_WALL 0x4b564d00
#define MSR_PVCLOCK_TIME 0x4b564d01
#define PVCLOCK_ENABLED 1ULL

/* Nanoseconds are base_ns + (((tsc - base_tsc) << shift) * multiplier >> 32). */
struct pvclock_time {
	uint32_t version, padding;
	uint64_t base_tsc, base_ns;
	uint32_t multiplier;
	int8_t shift;
	uint8_t flags, more_padding[2];
};

/* The zone's clock now, with a version from which a later zone can go on. */
struct alcove_clock_record pvclock_read(const struct zone *zone);

enum outcome pvclock_write_time(struct vcpu *vcpu, uint64_t value);
enum outcome pvclock_write_wall(struct vcpu *vcpu, uint64_t value);

#endif
