// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Shows a zone's use of memory in a cgroup of dom0's, where engines and the kubelet look for it.
 * A lent block is in no cgroup, since its frames go to many zones. The one charge that a module can
 * make without allocating is a socket's, so this has a socket of a protocol that does nothing.
 */
#include "driver.h"

#include <linux/list_lru.h>
#include <linux/memcontrol.h>
#include <linux/shrinker.h>
#include <linux/sizes.h>
#include <linux/swap.h>
#include <net/sock.h>

#define STEP_BYTES SZ_64M
/* A charge stays so far short of every limit, and gives way when others take that room. */
#define HEADROOM_BYTES SZ_16M

struct alcove_charge {
	struct list_head
		link;	   /* in charges, which tells Linux what cgroups to ask the shrinker for */
	struct sock *sock; /* of the cgroup that the first caller was in */
	atomic64_t bytes;  /* no lock, so that it can give way even while it is being raised */
};

static struct kmem_cache *cache;
static struct list_lru charges;
static struct shrinker *shrinker;

static atomic_long_t pages_in_all;
static DEFINE_PER_CPU(int, pages_not_yet_counted);
static long no_limits[] = {LONG_MAX, LONG_MAX, LONG_MAX};
static int no_buffer;

static struct proto protocol = {
	.name = "ALCOVE",
	.obj_size = sizeof(struct sock),
	.memory_allocated = &pages_in_all,
	.per_cpu_fw_alloc = &pages_not_yet_counted,
	.sysctl_mem = no_limits,
	.sysctl_rmem = &no_buffer,
	.sysctl_wmem = &no_buffer,
};

static struct alcove_charge *make_charge(void)
{
	struct alcove_charge *charge = kmem_cache_alloc_lru(cache, &charges, GFP_KERNEL);

	if (!charge)
		return NULL;
	*charge = (struct alcove_charge){
		.link = LIST_HEAD_INIT(charge->link),
		.sock = sk_alloc(&init_net, PF_UNSPEC, GFP_KERNEL, &protocol, true)};
	if (!charge->sock) {
		kmem_cache_free(cache, charge);
		return NULL;
	}
	list_lru_add_obj(&charges, &charge->link);
	return charge;
}

static struct alcove_charge *charge_of(struct file *file)
{
	static DEFINE_MUTEX(lock);

	guard(mutex)(&lock);
	file->private_data = file->private_data ?: make_charge();
	return file->private_data;
}

/* Returns by how much, which is less if there is less. */
static int lower(struct alcove_charge *charge, int most)
{
	s64 bytes = atomic64_read(&charge->bytes);

	while (!atomic64_try_cmpxchg(&charge->bytes, &bytes, bytes - min_t(s64, bytes, most)))
		cpu_relax();
	most = min_t(s64, bytes, most);
	__sk_mem_reclaim(charge->sock, most);
	return most;
}

static void change_to(struct alcove_charge *charge, s64 bytes)
{
	s64 lack = bytes - atomic64_read(&charge->bytes);

	for (; lack < 0; lack += STEP_BYTES)
		lower(charge, min_t(s64, -lack, STEP_BYTES));
	lack = bytes - atomic64_read(&charge->bytes);
	for (int most = STEP_BYTES; lack > 0 && most >= SZ_1M; cond_resched()) {
		int step = min_t(s64, lack, most);

		if (!__sk_mem_schedule(charge->sock, step + HEADROOM_BYTES, SK_MEM_RECV)) {
			most /= 8;
			continue;
		}
		atomic64_add(step + HEADROOM_BYTES, &charge->bytes);
		lower(charge, HEADROOM_BYTES);
		lack -= step;
	}
	/* The socket's own count has 32 bits, and nothing reads it. */
	WRITE_ONCE(charge->sock->sk_forward_alloc, 0);
}

int alcove_charge_set(struct file *file, u64 bytes)
{
	struct alcove_charge *charge = charge_of(file);

	if (!charge)
		return -ENOMEM;
	change_to(charge, PAGE_ALIGN_DOWN(min_t(u64, bytes, PFN_PHYS(totalram_pages()))));
	return 0;
}

int alcove_charge_release(struct inode *inode, struct file *file)
{
	struct alcove_charge *charge = file->private_data;

	if (!charge)
		return 0;
	list_lru_del_obj(&charges, &charge->link);
	change_to(charge, 0);
	sk_free(charge->sock);
	kmem_cache_free(cache, charge);
	return 0;
}

/* When it is the host that is short, a charge frees nothing, and is needed most. */
static unsigned long count_pages(struct shrinker *unused, struct shrink_control *control)
{
	if (!control->memcg || !list_lru_shrink_count(&charges, control))
		return 0;
	for (struct page_counter *each = &control->memcg->memory; each; each = each->parent) {
		if (page_counter_read(each) + PHYS_PFN(HEADROOM_BYTES / 2) > READ_ONCE(each->max))
			return PHYS_PFN(HEADROOM_BYTES);
	}
	return 0;
}

static enum lru_status give_way(struct list_head *link, struct list_lru_one *list,
				spinlock_t *list_lock, void *freed_pages)
{
	struct alcove_charge *charge = container_of(link, struct alcove_charge, link);

	*(unsigned long *)freed_pages += PHYS_PFN(lower(charge, HEADROOM_BYTES));
	return LRU_SKIP;
}

static unsigned long shrink(struct shrinker *unused, struct shrink_control *control)
{
	unsigned long pages = 0;

	list_lru_shrink_walk(&charges, control, give_way, &pages);
	mm_account_reclaimed_pages(pages);
	return pages ?: SHRINK_STOP;
}

int alcove_charges_register(void)
{
	cache = KMEM_CACHE(alcove_charge, SLAB_ACCOUNT);
	shrinker = shrinker_alloc(SHRINKER_MEMCG_AWARE | SHRINKER_NUMA_AWARE, "alcove-charges");
	if (!cache || !shrinker || list_lru_init_memcg(&charges, shrinker)) {
		alcove_charges_unregister();
		return -ENOMEM;
	}
	shrinker->count_objects = count_pages;
	shrinker->scan_objects = shrink;
	shrinker->batch = PHYS_PFN(HEADROOM_BYTES / 2);
	shrinker->seeks = 0;
	shrinker_register(shrinker);
	return 0;
}

void alcove_charges_unregister(void)
{
	shrinker_free(shrinker);
	list_lru_destroy(&charges);
	kmem_cache_destroy(cache);
}

static void count_oom_kill(struct mem_cgroup *cgroup, atomic_long_t *counts, const char *name)
{
	struct kernfs_node *file = kernfs_find_and_get(cgroup->css.cgroup->kn, name);

	atomic_long_inc(&counts[MEMCG_OOM]);
	atomic_long_inc(&counts[MEMCG_OOM_KILL]);
	if (file)
		kernfs_notify(file);
	kernfs_put(file);
}

/* As memcg_memory_event(), which needs a function that modules lack. */
void alcove_charge_note_oom_kill(void)
{
	struct mem_cgroup *own = get_mem_cgroup_from_mm(current->mm);

	for (struct mem_cgroup *each = own; each && each->css.parent;
	     each = parent_mem_cgroup(each)) {
		count_oom_kill(each, each->memory_events, "memory.events");
		if (each == own)
			count_oom_kill(each, each->memory_events_local, "memory.events.local");
		if (cgrp_dfl_root.flags & CGRP_ROOT_MEMORY_LOCAL_EVENTS)
			break;
	}
	mem_cgroup_put(own);
}
