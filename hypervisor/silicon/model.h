/* Who made this CPU, which one it is, and which hypervisor plays it. */
#ifndef HYPERVISOR_SILICON_MODEL_H
#define HYPERVISOR_SILICON_MODEL_H

#include "machine/machine.h"

#define KVM_SIGNATURE "KVMKVMKVM\0\0"
#define KVM_WIDE_MSI_DESTINATION BIT(15)

struct cpu_model {
	bool is_amd; /* or Hygon, which builds AMD's design */
	bool is_virtual;
	uint32_t signature;
	unsigned family, model;
};

struct cpu_model cpu_model(void);

/* The first CPUID leaf of a hypervisor beneath this one, or 0 if none has that signature. */
uint32_t outer_first_leaf(const char signature[12]);

/* All zero unless this machine is a guest of KVM. */
struct cpuid outer_kvm_features(void);

#endif
