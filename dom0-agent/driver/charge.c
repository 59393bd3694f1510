// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Shows a zone's use of memory in a cgroup of dom0's, where engines and the kubelet look for it.
 * A lent block is in no cgroup, since its frames go to many zones. The one charge that a module can
 * make without allocating is a socket's, so this has a socket of a protocol that does nothing.
 */
#include "driver.h"

#include <linux/memcontrol.h>
#include <linux/sizes.h>
#include <net/sock.h>

#define STEP_BYTES SZ_64M
/* Left free under every limit, so that a charge never gets the zone's helpers killed. */
#define HEADROOM_BYTES SZ_16M

struct alcove_charge {
	struct mutex lock;
	struct sock *sock; /* of the cgroup that the first caller was in */
	u64 bytes;
};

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

struct alcove_charge *alcove_charge_make(void)
{
	struct alcove_charge *charge = kzalloc(sizeof(*charge), GFP_KERNEL);

	if (charge)
		mutex_init(&charge->lock);
	return charge;
}

/* The socket's own count has 32 bits, and nothing reads it, so it is kept at 0. */
static bool add(struct sock *sock, int bytes)
{
	bool is_charged = __sk_mem_schedule(sock, bytes + HEADROOM_BYTES, SK_MEM_RECV);

	if (is_charged)
		__sk_mem_reclaim(sock, HEADROOM_BYTES);
	sock->sk_forward_alloc = 0;
	return is_charged;
}

static void lower_to(struct alcove_charge *charge, u64 bytes)
{
	while (charge->bytes > bytes) {
		int step = min_t(u64, charge->bytes - bytes, STEP_BYTES);

		__sk_mem_reclaim(charge->sock, step);
		charge->sock->sk_forward_alloc = 0;
		charge->bytes -= step;
	}
}

int alcove_charge_set(struct alcove_charge *charge, u64 bytes)
{
	guard(mutex)(&charge->lock);
	charge->sock = charge->sock ?: sk_alloc(&init_net, PF_UNSPEC, GFP_KERNEL, &protocol, true);
	if (!charge->sock)
		return -ENOMEM;
	bytes = PAGE_ALIGN_DOWN(min_t(u64, bytes, PFN_PHYS(totalram_pages())));
	lower_to(charge, bytes);
	for (int most = STEP_BYTES; charge->bytes < bytes && most >= SZ_1M; cond_resched()) {
		int step = min_t(u64, bytes - charge->bytes, most);

		if (add(charge->sock, step))
			charge->bytes += step;
		else
			most /= 8;
	}
	return 0;
}

void alcove_charge_free(struct alcove_charge *charge)
{
	lower_to(charge, 0);
	if (charge->sock)
		sk_free(charge->sock);
	kfree(charge);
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
