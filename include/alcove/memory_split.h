/* SPDX-License-Identifier: MIT */
/* How the hypervisor divides a host's RAM, which "alcove host check" foretells. */
#ifndef ALCOVE_MEMORY_SPLIT_H
#define ALCOVE_MEMORY_SPLIT_H

#include <stdint.h>

#define ALCOVE_MIN_POOL_BYTES (32ULL << 20)
#define ALCOVE_MAX_HEAP_BYTES (64ULL << 30)

/* The floor that dom0 never lends: an eighth, from 512 MiB to 16 GiB. */
static inline uint64_t alcove_default_dom0_bytes(uint64_t ram_bytes)
{
	const uint64_t least = 512ULL << 20, most = 16ULL << 30, eighth = ram_bytes / 8;

	return eighth < least ? least : eighth > most ? most : eighth;
}

/* For the CPUs, a record of each block of RAM, and the tables and vCPUs that grow with the pool. */
static inline uint64_t alcove_heap_bytes(uint64_t ram_bytes, uint64_t dom0_bytes)
{
	const uint64_t most = ALCOVE_MAX_HEAP_BYTES;
	const uint64_t above = ram_bytes > dom0_bytes ? ram_bytes - dom0_bytes : 0;
	const uint64_t wanted = (16ULL << 20) + ram_bytes / 1024 + above / 64;

	return (wanted < most ? wanted : most) & ~((2ULL << 20) - 1);
}

/* Linux spends 1/64 of RAM on describing it, and that is not to come out of its floor. */
static inline uint64_t alcove_pool_bytes(uint64_t ram_bytes, uint64_t dom0_bytes)
{
	const uint64_t taken = dom0_bytes + alcove_heap_bytes(ram_bytes, dom0_bytes);

	return ram_bytes > taken ? (ram_bytes - taken) / 64 * 63 & ~((2ULL << 20) - 1) : 0;
}

#endif
