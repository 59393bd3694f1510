/*
 * Spin locks and atomics. The hypervisor runs with interrupts off, so a holder is never preempted.
 *
 * Lock order: the zone table, a slot of it, a clone's memory, its original's, a working set, dom0's
 * page table, the pool, the heap, the log.
 */
#ifndef HYPERVISOR_BASE_LOCK_H
#define HYPERVISOR_BASE_LOCK_H

#include "base/base.h"

#define shared_load(pointer) __atomic_load_n(pointer, __ATOMIC_SEQ_CST)
#define shared_store(pointer, value) __atomic_store_n(pointer, value, __ATOMIC_SEQ_CST)
#define shared_swap(pointer, value) __atomic_exchange_n(pointer, value, __ATOMIC_SEQ_CST)
#define shared_add(pointer, value) __atomic_add_fetch(pointer, value, __ATOMIC_SEQ_CST)
#define shared_or(pointer, value) __atomic_fetch_or(pointer, value, __ATOMIC_SEQ_CST)
#define shared_and(pointer, value) __atomic_fetch_and(pointer, value, __ATOMIC_SEQ_CST)

/* Tickets, so that no zone can keep another from a lock by taking it again and again. */
struct lock {
	uint32_t issued;
	uint32_t served;
};

static inline void lock_take(struct lock *lock)
{
	uint32_t ticket = shared_add(&lock->issued, 1) - 1;

	while (shared_load(&lock->served) != ticket)
		__builtin_ia32_pause();
}

static inline void lock_release(struct lock *lock)
{
	__atomic_store_n(&lock->served, lock->served + 1, __ATOMIC_RELEASE);
}

#endif
