/* SPDX-License-Identifier: MIT */
/* How the hypervisor divides a host's RAM, which "alcove host check" foretells. */
#ifndef ALCOVE_MEMORY_SPLIT_H
#define ALCOVE_MEMORY_SPLIT_H

#include <stdint.h>

#define ALCOVE_MIN_POOL_BYTES (32ULL << 20)

/* A quarter, from 512 MiB to 16 GiB. */
static inline uint64_t alcove_default_dom0_bytes(uint64_t ram_bytes)
{
	const uint64_t least = 512ULL << 20, most = 16ULL << 30, quarter = ram_bytes / 4;

	return quarter < least ? least : quarter > most ? most : quarter;
}

/* Of what dom0 leaves. The fixed part is for the CPUs; tables, records and vCPUs grow with the
 * pool. */
static inline uint64_t alcove_heap_bytes(uint64_t spare_bytes)
{
	return (16ULL << 20) + spare_bytes / 64;
}

#endif
