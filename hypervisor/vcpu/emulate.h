/* The instructions that the hypervisor carries out for dom0 and zones alike. */
#ifndef HYPERVISOR_VCPU_EMULATE_H
#define HYPERVISOR_VCPU_EMULATE_H

#include "vcpu/vcpu.h"

/* For EXIT_HYPERCALL and the kinds after it. Steps over the instruction, or raises its fault. */
enum outcome emulate_instruction(struct vcpu *vcpu, const struct vm_exit *exit);

#endif
