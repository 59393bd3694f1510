/* What guests see of the CPU: dom0 nearly all, a zone only what is listed. */
#ifndef HYPERVISOR_VCPU_CPUID_H
#define HYPERVISOR_VCPU_CPUID_H

#include "machine/machine.h"
#include "vcpu/vcpu.h"

struct cpuid cpuid_for_guest(const struct vcpu *vcpu, uint32_t leaf, uint32_t subleaf);

#endif
