/*
 * Keeps stale translations harmless, without IPIs.
 *
 * In a new epoch each CPU flushes before it next enters a guest, and says so. Memory that was taken
 * out of a nested page table is reused only when all have, in an epoch that began later.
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

void tlb_new_epoch(void);

/*
 * Call it after the unmapping. It gives an epoch that has not begun, and does when somebody asks
 * about it, so that many frees share a flush.
 */
uint64_t tlb_next_epoch(void);
bool tlb_all_flushed(uint64_t epoch);

/* Before each entry: flushes this CPU if it is behind, and renews the tag if it is not good here.
 */
void tlb_prepare_entry(struct tlb_tag *tag);

#endif
