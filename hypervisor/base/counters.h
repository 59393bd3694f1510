/* Totals for benchmarks and monitoring, kept per CPU so that counting shares no cache line. */
#ifndef HYPERVISOR_BASE_COUNTERS_H
#define HYPERVISOR_BASE_COUNTERS_H

#include "base/cpu.h"
#include "base/lock.h"
#include "machine/machine.h"

static inline void counter_add(enum alcove_counter which, uint64_t amount)
{
	uint64_t *counter = &this_cpu()->counters[which];

	__atomic_store_n(counter, *counter + amount, __ATOMIC_RELAXED);
}

static inline uint64_t counter_total(enum alcove_counter which)
{
	uint64_t total = 0;

	for (unsigned i = 0; i < cpu_count; i++)
		total += shared_load(&cpus[i].counters[which]);
	return total;
}

#endif
