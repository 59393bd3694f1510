/*
 * The frames that zones are made of. Each has one recorded owner, and goes round this cycle:
 * free, owned, retired (unmapped, but maybe still in some TLB), cleared, free.
 */
#ifndef HYPERVISOR_MEMORY_POOL_H
#define HYPERVISOR_MEMORY_POOL_H

#include "base/ranges.h"

#include <alcove/hypercall.h>

/* The ranges are whole large pages. */
void pool_init(const struct ranges *ranges);
const struct ranges *pool_ranges(void);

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

/* Whether no page at all is free, nor on its way. */
bool pool_is_dry(void);

/* Whether only the reserve is left. It takes no lock, so the answer may be a moment old. */
bool pool_is_low(void);
bool pool_is_nearly_dry(void); /* or only an eighth of it */

/* How much of the reserve a zone may take at a time. */
uint64_t pool_overdraft_bytes(void);

/* Retired frames and spares count as free. */
uint64_t pool_free_bytes(void);

#endif
