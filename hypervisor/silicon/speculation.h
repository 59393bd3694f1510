/* Defences against what a zone can learn, or steer, through the CPU's hidden state. */
#ifndef HYPERVISOR_SILICON_SPECULATION_H
#define HYPERVISOR_SILICON_SPECULATION_H

#include "base/base.h"

#include <alcove/hypercall.h>

/* Sets of ALCOVE_DEFENCE_*, fixed at boot. */
extern struct defences {
	uint32_t used;
	uint32_t missing; /* the CPU needs them, and its microcode does not give them whole */
} defences;

/* Once, on the boot CPU, after its microcode. */
void speculation_choose(void);

/* The rest is in machine/asm.inc, since it must touch the entry and the exit. */
void speculation_enter_zone(void);
void speculation_return_to_dom0(void);

/* After the check of an index that a guest chose, so that no load runs ahead with a wild one. */
static inline void speculation_stop(void)
{
	__asm__ volatile("lfence" : : : "memory");
}

#endif
