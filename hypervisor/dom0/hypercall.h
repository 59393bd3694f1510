#ifndef HYPERVISOR_DOM0_HYPERCALL_H
#define HYPERVISOR_DOM0_HYPERCALL_H

#include "vcpu/vcpu.h"

/* Serves the call in the caller's registers. Anyone may try; only ring 0 of dom0 is heard. */
enum alcove_status hypercall_serve(const struct vcpu *caller);

#endif
