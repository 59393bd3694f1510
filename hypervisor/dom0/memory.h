/*
 * dom0's nested page table. It maps RAM and devices one to one and leaves out the hypervisor and
 * the blocks that dom0 has lent, but for the frames that are granted.
 */
#ifndef HYPERVISOR_DOM0_MEMORY_H
#define HYPERVISOR_DOM0_MEMORY_H

#include "memory/page_table.h"

#include <alcove/hypercall.h>

/* Maps dom0's RAM. Both sets must outlive dom0. */
const struct page_table *dom0_memory_init(const struct ranges *ram, const struct ranges *hidden);

/* And not lent. For at most a large page. */
bool dom0_memory_is_ram(phys_t start, uint64_t bytes);

/* Maps a device on first touch: no table lists them all. False if dom0 may not have the address. */
bool dom0_memory_fill(phys_t address);

enum alcove_status dom0_memory_lend(const struct alcove_pool_block *block);
enum alcove_status dom0_memory_take_back(struct alcove_pool_block *block);

/* Each takes a page or a large page of the pool. */
void dom0_memory_grant(phys_t frame, uint64_t bytes);
void dom0_memory_revoke(phys_t frame, uint64_t bytes);

#endif
