/*
 * The frames that zones are made of. dom0 lends them in blocks of a large page, and gets back
 * those that are wholly free. Each frame has one recorded owner, and goes round this cycle: free,
 * owned, retired (unmapped, but maybe still in some TLB), cleared, free.
 *
 * While dom0 offers more, a CPU takes only from its own node and leaves the reserve alone, so that
 * dom0 is asked first. The reserve is thus there in fact when dom0 turns out to have nothing.
 *
 * Each CPU keeps a small stock of frames, so that first touches do not meet at the pool's lock.
 */
#ifndef HYPERVISOR_MEMORY_POOL_H
#define HYPERVISOR_MEMORY_POOL_H

#include "base/ranges.h"

#include <alcove/hypercall.h>

/* Any whole large page of that RAM may be lent, up to most_bytes in all. */
void pool_init(const struct ranges *ram, uint64_t most_bytes);
uint64_t pool_most_bytes(void);
uint64_t pool_lent_bytes(void);
bool pool_may_be_lent(phys_t address);
bool pool_is_lent(phys_t address);

enum alcove_status pool_offer(struct alcove_pool_offer *offer);

/*
 * dom0's page table has an entry for each block that maps it, and another for while it is lent.
 * This keeps the one that is not in place, under that table's lock. NULL if there is no such block.
 */
uint64_t *pool_other_entry(phys_t address);

/* Under that lock too. A block is out of the table before it is added, and removed before it is
 * back in. */
bool pool_can_grow(void);
void pool_add_block(phys_t address, unsigned node);
phys_t pool_remove_block(unsigned node); /* 0 if none is free */

/* A cleared page or large page for the zone in that slot; 0 if there is none. */
phys_t pool_alloc(unsigned owner, uint64_t bytes);

/* Takes back what pool_alloc gave, once it is in no page table. */
void pool_retire(unsigned owner, phys_t frame, uint64_t bytes);

/* Clears and frees at most a large page of retired frames. ALCOVE_OK when none are waiting. */
enum alcove_status pool_reclaim(void);

/*
 * A spare keeps its contents and belongs to no zone. The caller keeps track of it, makes sure that
 * its last owner will never run again, and adopts it in the end.
 */
void pool_keep_as_spare(unsigned owner, phys_t frame);
void pool_adopt_spare(unsigned owner, phys_t frame);

/*
 * No frame of that block is handed out again, and it stays lent. *owner becomes the slot of the
 * zone that has the page, if one does. False if the address is not lent.
 */
bool pool_poison(phys_t address, unsigned *owner);

/* For a page or a large page. Reading a poisoned one would stop the host. */
bool pool_is_poisoned(phys_t frame, uint64_t bytes);

/* Whether no page at all is free, nor on its way, nor to be had from dom0. */
bool pool_is_dry(void);

/* Whether only the reserve is left. It takes no lock, so the answer may be a moment old. */
bool pool_is_low(void);
bool pool_is_nearly_dry(void); /* or only an eighth of it */

/* How much of the reserve a zone may take at a time. */
uint64_t pool_overdraft_bytes(void);

/* Retired frames, stocks, spares and what dom0 has offered count as free. */
uint64_t pool_free_bytes(void);

#endif
