/*
 * The state that stays in the CPU across an exit, and that both vendors leave to software. The
 * hypervisor itself uses none of it, so it moves only when a CPU goes from one guest to another.
 */
#ifndef HYPERVISOR_VCPU_CONTEXT_H
#define HYPERVISOR_VCPU_CONTEXT_H

#include "memory/heap.h"

#define CONTEXT_MSR_COUNT 6

struct context {
	void *xsave_area;
	uint64_t xcr0;
	uint64_t debug_address[4];
	uint64_t msr[CONTEXT_MSR_COUNT];
};

struct vcpu;

/* Once, on the boot CPU. */
void context_probe(void);

/* The XCR0 bits that zones may set. */
uint64_t context_zone_xstates(void);

bool context_init(struct context *context, enum heap_priority priority);
void context_destroy(struct context *context);

/* Where the context keeps that MSR, or NULL if this CPU has none. */
uint64_t *context_msr(struct context *context, uint32_t msr);

/* Whether switching to it would raise no fault. */
bool context_is_loadable(const struct context *context);

/* Unloads one vCPU from this CPU, with all its state, and loads the other. */
void context_switch(struct vcpu *from, struct vcpu *to);

#endif
