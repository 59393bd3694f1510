// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Making, freezing, copying and destroying zones. */
#include "driver.h"

#include <asm/tsc.h>
#include <linux/anon_inodes.h>
#include <linux/file.h>
#include <linux/mm.h>
#include <linux/slab.h>

/* A step fills about a block at most. */
#define STEPS_PER_TOP_UP (ALCOVE_BLOCKS_AHEAD / 2)

static DEFINE_MUTEX(zones_lock);
static LIST_HEAD(zones);

void alcove_zone_kick(u64 handle)
{
	struct alcove_zone *zone;

	guard(mutex)(&zones_lock);
	list_for_each_entry(zone, &zones, link) {
		for (u32 i = 0; zone->handle == handle && i < zone->vcpu_count; i++)
			alcove_vcpu_kick(&zone->vcpus[i]);
	}
}

/* Needs nothing of the zone: no thread runs it any more, and nothing maps it. */
static void destroy(u64 handle, struct file *template)
{
	enum alcove_status status = alcove_hypercall_steps(ALCOVE_CALL_ZONE_DESTROY, handle);

	WARN(status != ALCOVE_OK, "alcove: cannot destroy a zone: status %d\n", status);
	alcove_pool_reclaim_later();
	if (template)
		fput(template);
}

int alcove_zone_release(struct inode *inode, struct file *file)
{
	struct alcove_zone *zone = file->private_data;

	scoped_guard(mutex, &zones_lock) list_del(&zone->link);
	alcove_eventfds_release(zone);
	for (u32 i = 0; i < zone->vcpu_count; i++)
		hrtimer_cancel(&zone->vcpus[i].timer);
	destroy(zone->handle, zone->template);
	kvfree(zone);
	return 0;
}

/* Takes over the zone and the reference to its template, also if it fails. */
static struct file *wrap(u64 handle, u32 vcpu_count, struct file *template, bool is_clone)
{
	struct alcove_zone *zone =
		kvzalloc(struct_size(zone, vcpus, vcpu_count), GFP_KERNEL_ACCOUNT);
	struct file *file = ERR_PTR(-ENOMEM);

	if (zone) {
		zone->vcpu_count = vcpu_count;
		zone->handle = handle;
		zone->template = template;
		zone->is_clone = is_clone;
		init_rwsem(&zone->grants);
		mutex_init(&zone->eventfds_lock);
		for (u32 i = 0; i < vcpu_count; i++)
			alcove_vcpu_init(&zone->vcpus[i], zone);
		/* With an inode of its own, so that unmapping a range touches this zone alone. */
		file = anon_inode_create_getfile("alcove-zone", &alcove_zone_operations, zone,
						 O_RDWR, NULL);
	}
	if (IS_ERR(file)) {
		destroy(handle, template);
		kvfree(zone);
		return file;
	}
	guard(mutex)(&zones_lock);
	list_add(&zone->link, &zones);
	return file;
}

/* The descriptor comes last, because it cannot be taken back. */
static long hand_over(unsigned int command, unsigned long argument,
		      const union alcove_request *request, u32 vcpu_count, struct file *template)
{
	int result = alcove_request_out(command, argument, request);

	if (!result)
		result = get_unused_fd_flags(O_CLOEXEC);
	if (result < 0) {
		destroy(request->zone, template);
		return result;
	}

	bool is_clone =
		command == ALCOVE_IOCTL_ZONE_COPY && (request->zone_copy.flags & ALCOVE_COPY_CLONE);
	struct file *file = wrap(request->zone, vcpu_count, template, is_clone);

	if (IS_ERR(file)) {
		put_unused_fd(result);
		return PTR_ERR(file);
	}
	fd_install(result, file);
	return result;
}

long alcove_zone_create(union alcove_request *request, unsigned long argument)
{
	struct alcove_zone_create *create = &request->zone_create;

	create->tsc_khz = tsc_khz;

	int error =
		alcove_errno(alcove_hypercall(ALCOVE_CALL_ZONE_CREATE, request, sizeof(*create)));

	return error ? error
		     : hand_over(ALCOVE_IOCTL_ZONE_CREATE, argument, request, create->vcpus, NULL);
}

static struct file *get_zone_file(u64 descriptor)
{
	struct file *file = descriptor <= INT_MAX ? fget(descriptor) : NULL;

	if (file && file->f_op != &alcove_zone_operations) {
		fput(file);
		return NULL;
	}
	return file;
}

/* What the hypervisor makes the source of a clone. */
static struct file *get_first_template(const struct alcove_zone *zone)
{
	const struct alcove_zone *source = zone->template ? zone->template->private_data : NULL;

	if (!source)
		return NULL;
	return get_file(source->is_clone && source->template ? source->template : zone->template);
}

/* A page that cannot be had at once is left to its first touch, so the pool is kept supplied. */
int alcove_zone_prefill(u64 handle)
{
	union alcove_request request = {.zone = handle};

	for (unsigned int steps = 0; !fatal_signal_pending(current); steps++) {
		unsigned long generation = alcove_pool_generation();

		if (steps % STEPS_PER_TOP_UP == 0)
			alcove_pool_top_up_now();

		enum alcove_status status = alcove_hypercall(ALCOVE_CALL_ZONE_PREFILL, &request,
							     sizeof(struct alcove_zone_handle));

		if (status != ALCOVE_ERR_AGAIN &&
		    (status != ALCOVE_ERR_NO_MEMORY || !alcove_pool_wait(generation)))
			return alcove_errno(status);
		cond_resched();
	}
	return -EINTR;
}

int alcove_zone_shed(u64 handle)
{
	int error = alcove_errno(alcove_hypercall_steps(ALCOVE_CALL_ZONE_SHED, handle));

	alcove_pool_reclaim_later();
	return error;
}

long alcove_zone_copy(union alcove_request *request, unsigned long argument)
{
	struct alcove_zone_copy *copy = &request->zone_copy;
	bool is_clone = copy->flags & ALCOVE_COPY_CLONE;
	u64 descriptor = copy->source;
	struct file *file __free(fput) = get_zone_file(descriptor);

	if (!file)
		return -EBADF;

	struct alcove_zone *source = file->private_data;

	if (is_clone)
		alcove_vcpu_flush_interrupts(source);
	copy->source = source->handle;

	int error = alcove_errno(alcove_hypercall(ALCOVE_CALL_ZONE_COPY, request, sizeof(*copy)));

	if (error)
		return error;

	struct file *template = is_clone ? get_first_template(source) : get_file(file);

	copy->source = descriptor;
	error = alcove_zone_prefill(copy->zone);
	if (!error)
		return hand_over(ALCOVE_IOCTL_ZONE_COPY, argument, request, copy->vcpus, template);
	destroy(copy->zone, template);
	return error;
}

int alcove_zone_freeze(unsigned long descriptor)
{
	struct file *file __free(fput) = get_zone_file(descriptor);

	if (!file)
		return -EBADF;

	struct alcove_zone *zone = file->private_data;

	alcove_vcpu_flush_interrupts(zone);
	guard(rwsem_write)(&zone->grants);
	unmap_mapping_range(file->f_mapping, 0, 0, true);

	int error = alcove_errno(alcove_hypercall_steps(ALCOVE_CALL_ZONE_FREEZE, zone->handle));

	alcove_pool_sync_cpus();
	return error;
}
