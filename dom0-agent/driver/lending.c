// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Moves blocks between Linux's page allocator and the pool. A lent block is an allocation like any
 * other to Linux, so the machine's size stays the same and its free memory falls.
 */
#define pr_fmt(format) "alcove: " format

#include "driver.h"

#include <linux/gfp.h>
#include <linux/memory.h>
#include <linux/mm.h>
#include <linux/sched/signal.h>
#include <linux/sizes.h>
#include <linux/swap.h>

#define BLOCK_ORDER get_order(ALCOVE_LARGE_PAGE_BYTES)
#define BLOCK_PAGES PHYS_PFN(ALCOVE_LARGE_PAGE_BYTES)
/*
 * From the zone that holds only what Linux can move, since whole blocks can always be made there.
 * Not bound by the caller's cpuset: a failure is taken for the whole host's.
 */
#define BLOCK_FLAGS                                                                                \
	(GFP_KERNEL | __GFP_HIGHMEM | __GFP_MOVABLE | __GFP_ZERO | __GFP_RETRY_MAYFAIL |           \
	 __GFP_NOWARN)
#define TRIAL_DELAY HZ

/* After a failure dom0 offers nothing, however much it seems to have, until a trial succeeds. */
static bool has_failed;

/*
 * Linux hands out a free block of the ISA range sooner than it gives up cache, and none of those
 * can be lent. They are held meanwhile, or it would give the same one for ever.
 */
static struct page *allocate_above_isa(int node, gfp_t flags)
{
	struct page *held[ALCOVE_ISA_DMA_END / ALCOVE_LARGE_PAGE_BYTES], *block;
	int count = 0;

	while ((block = alloc_pages_node(node, flags, BLOCK_ORDER)) &&
	       page_to_pfn(block) < PHYS_PFN(ALCOVE_ISA_DMA_END))
		held[count++] = block;
	while (count)
		__free_pages(held[--count], BLOCK_ORDER);
	return block;
}

static void try_again(struct work_struct *unused)
{
	struct page *block = allocate_above_isa(NUMA_NO_NODE, BLOCK_FLAGS);

	if (!block)
		return;
	WRITE_ONCE(has_failed, false);
	__free_pages(block, BLOCK_ORDER);
}

static DECLARE_DELAYED_WORK(trial, try_again);

int alcove_node_here(void)
{
	return numa_mem_id() % ALCOVE_MAX_NODES;
}

/* What a dom0 that has outgrown its floor still keeps. */
static unsigned long headroom_pages(void)
{
	return clamp(totalram_pages() / 64, PHYS_PFN(SZ_64M), PHYS_PFN(SZ_2G));
}

static struct alcove_pool_offer make_offer(int node)
{
	static bool had_more = true;
	union alcove_request request = {.pool_offer.node = node};
	unsigned long available = si_mem_available();

	if (READ_ONCE(has_failed))
		queue_delayed_work(system_unbound_wq, &trial, TRIAL_DELAY);
	else
		request.pool_offer.bytes = PFN_PHYS(available - min(available, headroom_pages()));
	alcove_hypercall(ALCOVE_CALL_POOL_OFFER, &request, sizeof(request.pool_offer));
	/* Once dom0 has no more, zones may use the reserve and other nodes' blocks. */
	if (xchg(&had_more, !!request.pool_offer.bytes) && !request.pool_offer.bytes)
		alcove_pool_note_change();
	return request.pool_offer;
}

int alcove_lending_offer(int node)
{
	return make_offer(node).blocks_at_hand;
}

static bool has_room(int node)
{
	pg_data_t *memory = NODE_DATA(node);
	long pages = atomic_long_read(&memory->vm_stat[NR_ACTIVE_FILE]) +
		     atomic_long_read(&memory->vm_stat[NR_INACTIVE_FILE]);

	for (int i = 0; i < MAX_NR_ZONES; i++)
		pages += zone_page_state(&memory->node_zones[i], NR_FREE_PAGES);
	return pages > (long)(memory->node_present_pages / 16);
}

/* Left to itself, Linux takes another node's free memory before it gives up this one's cache. */
static struct page *allocate_block(int node)
{
	struct page *block = NULL;

	if (nr_online_nodes > 1 && has_room(node))
		block = allocate_above_isa(node, BLOCK_FLAGS | __GFP_THISNODE);
	return block ?: allocate_above_isa(node, BLOCK_FLAGS);
}

static void free_block(struct page *block)
{
	bool has_poison = false;

	for (int i = 0; i < BLOCK_PAGES; i++) {
		has_poison |= PageHWPoison(block + i);
		__ClearPageOffline(block + i);
	}
	/* Linux looks for that mark only as it frees a single page. */
	if (!has_poison) {
		__free_pages(block, BLOCK_ORDER);
		return;
	}
	split_page(block, BLOCK_ORDER);
	for (int i = 0; i < BLOCK_PAGES; i++)
		__free_page(block + i);
}

static enum alcove_status lend_block(int node)
{
	struct page *block = allocate_block(node);

	if (!block)
		return ALCOVE_ERR_NO_MEMORY;
	/* As for a balloon's pages: dumps and /proc/kcore pass over them. */
	page_offline_begin();
	for (int i = 0; i < BLOCK_PAGES; i++)
		__SetPageOffline(block + i);
	page_offline_end();

	union alcove_request request = {
		.pool_block = {.node = node, .address = PFN_PHYS(page_to_pfn(block))}};
	enum alcove_status status =
		alcove_hypercall(ALCOVE_CALL_POOL_LEND, &request, sizeof(request.pool_block));

	if (status == ALCOVE_ERR_STATE || status == ALCOVE_ERR_INVALID)
		pr_warn_ratelimited("cannot lend the block at %#llx\n", request.pool_block.address);
	/* One of mixed memory types is kept, or Linux would give it out first again. */
	if (status != ALCOVE_OK && status != ALCOVE_ERR_STATE)
		free_block(block);
	return status == ALCOVE_ERR_INVALID ? ALCOVE_ERR_NO_MEMORY : status;
}

bool alcove_lending_top_up(int node)
{
	struct alcove_pool_offer offer = make_offer(node);
	/* A little at a time, since other threads may be making up the same lack. */
	int blocks = min_t(s64, ALCOVE_BLOCKS_AHEAD - max(offer.blocks_at_hand, 0),
			   offer.bytes / ALCOVE_LARGE_PAGE_BYTES);

	for (int i = 0; i < blocks && !fatal_signal_pending(current); i++) {
		enum alcove_status status = lend_block(node);

		if (status == ALCOVE_ERR_NO_MEMORY && !fatal_signal_pending(current)) {
			WRITE_ONCE(has_failed, true);
			make_offer(node);
		}
		if (status == ALCOVE_ERR_NO_MEMORY || status == ALCOVE_ERR_LIMIT)
			break;
		cond_resched();
	}
	return blocks > 0;
}

int alcove_lending_take_back(int node, int blocks)
{
	int count = 0;

	for (; count < blocks; count++) {
		union alcove_request request = {.pool_block.node = node};

		if (alcove_hypercall(ALCOVE_CALL_POOL_RETURN, &request, sizeof(request.pool_block)))
			break;
		free_block(pfn_to_page(PHYS_PFN(request.pool_block.address)));
		cond_resched();
	}
	return count;
}

/* The hypervisor knows only the RAM that was there at the boot. */
static int refuse_new_memory(struct notifier_block *block, unsigned long event, void *unused)
{
	if (event != MEM_GOING_ONLINE)
		return NOTIFY_DONE;
	pr_err("an Alcove host takes on memory only as it boots\n");
	return notifier_from_errno(-EPERM);
}

static struct notifier_block memory_notifier = {.notifier_call = refuse_new_memory};

void alcove_lending_begin(void)
{
	register_memory_notifier(&memory_notifier);
}

void alcove_lending_end(void)
{
	for (int node = 0; node < ALCOVE_MAX_NODES; node++)
		alcove_lending_take_back(node, INT_MAX);
	cancel_delayed_work_sync(&trial);
	unregister_memory_notifier(&memory_notifier);
}
