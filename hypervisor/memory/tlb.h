/*
 * Keeps stale translations harmless, without IPIs.
 *
 * Whoever takes something out of a nested page table then starts a new epoch. Each CPU flushes
 * before it next enters a guest, and says so; memory is reused only when all have.
 *
 * A tag (ASID or VPID) belongs to one vCPU on one CPU, and is reused only after a flush there.
 */
#ifndef HYPERVISOR_MEMORY_TLB_H
#define HYPERVISOR_MEMORY_TLB_H

#include "base/cpu.h"

/* All zero is no tag. Give that to a vCPU whose translations must all be forgotten. */
struct tlb_tag {
	uint32_t number; /* from 1: 0 is the hypervisor's */
	const struct cpu *cpu;
	uint64_t generation;
};

uint64_t tlb_new_epoch(void);
bool tlb_all_flushed(uint64_t epoch);

/* Before each entry: flushes this CPU if it is behind, and renews the tag if it is not good here.
 */
void tlb_prepare_entry(struct tlb_tag *tag);

#endif
