// SPDX-License-Identifier: GPL-2.0 OR MIT
/* dom0's duties to the pool: when to lend and to take back, and the CPU time and IPIs for it. */
#include "driver.h"

#include <linux/sched/signal.h>
#include <linux/shrinker.h>
#include <linux/smp.h>
#include <linux/swap.h>
#include <linux/workqueue.h>

/* Zones come and go, so unless Linux is short, free blocks wait a little for the next one. */
#define TAKE_BACK_DELAY (3 * HZ)
#define BLOCKS_KEPT (2 * ALCOVE_BLOCKS_AHEAD)
#define BLOCK_PAGES PHYS_PFN(ALCOVE_LARGE_PAGE_BYTES)

#define for_each_pool_node(node) for_each_node_state(node, N_MEMORY) if (node < ALCOVE_MAX_NODES)

static struct work_struct top_up_works[ALCOVE_MAX_NODES];
static struct shrinker *shrinker;
/* Whether anything has been freed or lent since the surplus was last taken back. */
static bool may_have_surplus;

/* Counts what may let a failed allocation succeed. */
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

static void reclaim_all(void)
{
	while (reclaim_step())
		cond_resched();
}

static void reclaim(struct work_struct *unused);
static DECLARE_WORK(reclaim_work, reclaim);

static void take_back_surplus(struct work_struct *unused)
{
	int node;

	/* A reclaim that is under way sets it again as it ends. */
	if (!work_busy(&reclaim_work))
		WRITE_ONCE(may_have_surplus, false);
	for_each_pool_node(node)
		alcove_lending_take_back(node, alcove_lending_offer(node) - BLOCKS_KEPT);
}

static DECLARE_DELAYED_WORK(take_back_work, take_back_surplus);

static void expect_surplus(void)
{
	WRITE_ONCE(may_have_surplus, true);
	queue_delayed_work(system_unbound_wq, &take_back_work, TAKE_BACK_DELAY);
}

static void reclaim(struct work_struct *unused)
{
	reclaim_all();
	expect_surplus();
}

void alcove_pool_reclaim_later(void)
{
	WRITE_ONCE(may_have_surplus, true);
	queue_work(system_unbound_wq, &reclaim_work);
}

void alcove_pool_reclaim_now(u64 bytes)
{
	for (u64 steps = DIV_ROUND_UP(bytes, ALCOVE_LARGE_PAGE_BYTES); steps; steps--) {
		if (!reclaim_step())
			break;
		cond_resched();
	}
	alcove_pool_reclaim_later();
}

void alcove_pool_note_change(void)
{
	atomic_long_inc(&generation);
}

/* A thread that has moved to another node has other blocks to try. */
unsigned long alcove_pool_generation(void)
{
	return atomic_long_read(&generation) * ALCOVE_MAX_NODES + alcove_node_here();
}

/* One step, so that a caller that needs a page never clears all that another zone has left. */
static bool supply(int node)
{
	if (!reclaim_step() && !alcove_lending_top_up(node))
		return false;
	/* A lent block is of use only once every CPU has flushed. */
	for (int i = 0; i < ALCOVE_BLOCKS_AHEAD && reclaim_step(); i++)
		cond_resched();
	expect_surplus();
	return true;
}

static void top_up(int node)
{
	while (alcove_lending_offer(node) < ALCOVE_BLOCKS_AHEAD / 2 &&
	       !fatal_signal_pending(current) && supply(node))
		cond_resched();
}

static void top_up_in_background(struct work_struct *work)
{
	top_up(work - top_up_works);
}

void alcove_pool_top_up_later(void)
{
	int node = alcove_node_here();

	queue_work_node(node, system_unbound_wq, &top_up_works[node]);
}

void alcove_pool_top_up_now(void)
{
	top_up(alcove_node_here());
}

bool alcove_pool_wait(unsigned long before)
{
	bool has_changed = supply(alcove_node_here());

	cond_resched();
	return has_changed || alcove_pool_generation() != before;
}

/* Asking the hypervisor at each round of Linux's reclaim would cost too much, so this guesses. */
static unsigned long count_surplus(struct shrinker *unused, struct shrink_control *control)
{
	return READ_ONCE(may_have_surplus) ? ALCOVE_BLOCKS_AHEAD * BLOCK_PAGES : 0;
}

static unsigned long shrink(struct shrinker *unused, struct shrink_control *control)
{
	int node, blocks = 0;

	for (int i = 0; i < ALCOVE_BLOCKS_AHEAD && reclaim_step(); i++)
		cond_resched();
	for_each_pool_node(node) blocks += alcove_lending_take_back(
		node, min(alcove_lending_offer(node) - ALCOVE_BLOCKS_AHEAD, BLOCKS_KEPT));
	mm_account_reclaimed_pages(blocks * BLOCK_PAGES);
	return blocks ? blocks * BLOCK_PAGES : SHRINK_STOP;
}

int alcove_pool_register(void)
{
	for (int node = 0; node < ALCOVE_MAX_NODES; node++)
		INIT_WORK(&top_up_works[node], top_up_in_background);
	shrinker = shrinker_alloc(0, "alcove-pool");
	if (!shrinker)
		return -ENOMEM;
	shrinker->count_objects = count_surplus;
	shrinker->scan_objects = shrink;
	shrinker->batch = BLOCK_PAGES;
	shrinker->seeks = 0;
	shrinker_register(shrinker);
	alcove_lending_begin();
	return 0;
}

/* No zone is left, so only poisoned blocks stay lent. */
void alcove_pool_unregister(void)
{
	shrinker_free(shrinker);
	for (int node = 0; node < ALCOVE_MAX_NODES; node++)
		cancel_work_sync(&top_up_works[node]);
	cancel_work_sync(&reclaim_work);
	cancel_delayed_work_sync(&take_back_work);
	reclaim_all();
	alcove_lending_end();
}
