/* dom0's vCPUs: one for each CPU, which never moves. */
#ifndef HYPERVISOR_DOM0_DOM0_H
#define HYPERVISOR_DOM0_DOM0_H

#include "vcpu/vcpu.h"

/* Makes and loads this CPU's vCPU. */
void dom0_start_cpu(const struct page_table *nested, const struct alcove_vcpu_start *start);

/* Runs it until its next exit, and deals with that. */
void dom0_step(void);

/* An INIT reached this CPU, in whichever guest. */
_Noreturn void dom0_take_init(void);

#endif
