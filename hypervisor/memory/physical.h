/* Access to memory that the hypervisor does not keep mapped. The caller checks the addresses. */
#ifndef HYPERVISOR_MEMORY_PHYSICAL_H
#define HYPERVISOR_MEMORY_PHYSICAL_H

#include "base/ranges.h"

void physical_read(void *to, phys_t from, uint64_t bytes);
void physical_write(phys_t to, const void *from, uint64_t bytes);
void physical_copy(phys_t to, phys_t from, uint64_t bytes);
void physical_clear(phys_t start, uint64_t bytes);

/* Reads the first bytes of a range, and moves it past them. False if it has too few. */
bool physical_take(void *to, struct range *from, uint64_t bytes);

#endif
