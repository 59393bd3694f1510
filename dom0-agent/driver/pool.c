// SPDX-License-Identifier: GPL-2.0 OR MIT
/* dom0's duties to the pool: its memory type, and the CPU time and IPIs that reclaim needs. */
#include "driver.h"

#include <linux/io.h>
#include <linux/sched.h>
#include <linux/smp.h>
#include <linux/workqueue.h>

#define MAX_POOL_RANGES 256

static void *range_mappings[MAX_POOL_RANGES];
static unsigned int range_count;

/* Counts the steps that freed frames. */
static atomic_long_t generation;

static void sync_this_cpu(void *unused)
{
	alcove_hypercall(ALCOVE_CALL_CPU_SYNC, NULL, 0);
}

void alcove_pool_sync_cpus(void)
{
	on_each_cpu(sync_this_cpu, NULL, true);
}

/*
 * Clears some frames; false if none wait. One step at a time, so that "none" is never said while
 * some are being cleared. A spin lock, because a thread that its cgroup throttles must not hold it.
 */
static bool reclaim_step(void)
{
	static DEFINE_SPINLOCK(lock);
	enum alcove_status status;

	guard(spinlock)(&lock);
	while ((status = alcove_hypercall(ALCOVE_CALL_POOL_RECLAIM, NULL, 0)) ==
	       ALCOVE_ERR_UNSYNCED)
		alcove_pool_sync_cpus();
	if (status == ALCOVE_ERR_AGAIN)
		atomic_long_inc(&generation);
	return status == ALCOVE_ERR_AGAIN;
}

static void reclaim(struct work_struct *unused)
{
	while (reclaim_step())
		cond_resched();
}

static DECLARE_WORK(reclaim_work, reclaim);

void alcove_pool_reclaim_later(void)
{
	queue_work(system_unbound_wq, &reclaim_work);
}

void alcove_pool_reclaim_now(u64 bytes)
{
	for (u64 steps = DIV_ROUND_UP(bytes, ALCOVE_LARGE_PAGE_BYTES); steps; steps--) {
		if (!reclaim_step())
			return;
		cond_resched();
	}
	alcove_pool_reclaim_later();
}

unsigned long alcove_pool_generation(void)
{
	return atomic_long_read(&generation);
}

bool alcove_pool_wait(unsigned long before)
{
	reclaim_step();
	cond_resched();
	return alcove_pool_generation() != before;
}

/*
 * Linux maps memory that it does not know as uncached. These mappings are never used, but they make
 * it record the pool as write-back.
 */
int alcove_pool_register(void)
{
	for (; range_count < MAX_POOL_RANGES; range_count++) {
		union alcove_request request = {.pool_range.index = range_count};
		struct alcove_pool_range *range = &request.pool_range;

		if (alcove_hypercall(ALCOVE_CALL_POOL_RANGE, &request, sizeof(*range)) != ALCOVE_OK)
			break;
		range_mappings[range_count] = memremap(range->start, range->bytes, MEMREMAP_WB);
		if (!range_mappings[range_count]) {
			alcove_pool_unregister();
			return -ENOMEM;
		}
	}
	return 0;
}

void alcove_pool_unregister(void)
{
	flush_work(&reclaim_work);
	while (range_count)
		memunmap(range_mappings[--range_count]);
}
