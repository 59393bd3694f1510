/* Who made this CPU, and which one it is. */
#ifndef HYPERVISOR_SILICON_MODEL_H
#define HYPERVISOR_SILICON_MODEL_H

#include "base/base.h"

struct cpu_model {
	bool is_amd; /* or Hygon, which builds AMD's design */
	bool is_virtual;
	uint32_t signature;
	unsigned family, model;
};

struct cpu_model cpu_model(void);

#endif
