// SPDX-License-Identifier: GPL-2.0 OR MIT
/* A zone's file descriptor, which is the capability for it. */
#include "driver.h"

#include <asm/tsc.h>
#include <linux/anon_inodes.h>
#include <linux/file.h>
#include <linux/module.h>
#include <linux/nospec.h>
#include <linux/slab.h>

/* Needs nothing of the zone: no thread runs it any more, and nothing maps it. */
static void destroy(struct alcove_zone *zone)
{
	union alcove_request request = {.zone = zone->handle};
	enum alcove_status status;

	for (u32 i = 0; i < zone->vcpu_count; i++)
		hrtimer_cancel(&zone->vcpus[i].timer);
	do {
		cond_resched();
		status = alcove_hypercall(ALCOVE_CALL_ZONE_DESTROY, &request,
					  sizeof(struct alcove_zone_destroy));
	} while (status == ALCOVE_ERR_AGAIN);
	WARN(status != ALCOVE_OK, "alcove: cannot destroy a zone: status %d\n", status);
	alcove_pool_reclaim_later();
	kvfree(zone);
}

static int zone_release(struct inode *inode, struct file *file)
{
	destroy(file->private_data);
	return 0;
}

static struct alcove_vcpu *find_vcpu(struct alcove_zone *zone, unsigned long id)
{
	return id < zone->vcpu_count ? &zone->vcpus[array_index_nospec(id, zone->vcpu_count)]
				     : NULL;
}

/* For the calls that give a vCPU something to do. */
static int call_and_kick(struct alcove_vcpu *vcpu, enum alcove_call call,
			 union alcove_request *request, size_t size)
{
	int error = vcpu ? alcove_errno(alcove_hypercall(call, request, size)) : -ENOENT;

	if (!error)
		alcove_vcpu_kick(vcpu);
	return error;
}

static int recall(struct alcove_vcpu *vcpu)
{
	if (!vcpu)
		return -ENOENT;
	WRITE_ONCE(vcpu->is_recalled, true);
	alcove_vcpu_kick(vcpu);
	return 0;
}

static int serve(struct alcove_zone *zone, unsigned int command, unsigned long argument,
		 union alcove_request *request)
{
	size_t size = _IOC_SIZE(command);
	struct alcove_vcpu *vcpu;

	if (command == ALCOVE_IOCTL_POPULATE)
		return alcove_zone_populate(zone, request->populate);
	/* Whatever the caller wrote there, it reaches its own zone and no other. */
	request->zone = zone->handle;
	switch (command) {
	case ALCOVE_IOCTL_VCPU_RUN:
		vcpu = find_vcpu(zone, request->vcpu_run.vcpu);
		return vcpu ? alcove_vcpu_run(zone, vcpu, request) : -ENOENT;
	case ALCOVE_IOCTL_VCPU_INTERRUPT:
		vcpu = find_vcpu(zone, request->vcpu_interrupt.vcpu);
		return call_and_kick(vcpu, ALCOVE_CALL_VCPU_INTERRUPT, request, size);
	case ALCOVE_IOCTL_VCPU_START:
		vcpu = find_vcpu(zone, request->vcpu_start.vcpu);
		return call_and_kick(vcpu, ALCOVE_CALL_VCPU_START, request, size);
	case ALCOVE_IOCTL_VCPU_RECALL:
		return recall(find_vcpu(zone, argument));
	case ALCOVE_IOCTL_ZONE_INFO:
		return alcove_errno(alcove_hypercall(ALCOVE_CALL_ZONE_INFO, request, size));
	default:
		return -ENOTTY;
	}
}

static long zone_ioctl(struct file *file, unsigned int command, unsigned long argument)
{
	union alcove_request request;
	int error = alcove_request_in(command, argument, &request);

	if (!error)
		error = serve(file->private_data, command, argument, &request);
	return error ? error : alcove_request_out(command, argument, &request);
}

static const struct file_operations zone_operations = {
	.owner = THIS_MODULE,
	.release = zone_release,
	.unlocked_ioctl = zone_ioctl,
	.mmap = alcove_zone_mmap,
};

long alcove_zone_create(union alcove_request *request, unsigned long argument)
{
	struct alcove_zone_create *create = &request->zone_create;
	struct alcove_zone *zone;

	if (create->vcpus > ALCOVE_MAX_VCPUS)
		return -EINVAL;
	zone = kvzalloc(struct_size(zone, vcpus, create->vcpus), GFP_KERNEL_ACCOUNT);
	if (!zone)
		return -ENOMEM;
	create->tsc_khz = tsc_khz;

	long result =
		alcove_errno(alcove_hypercall(ALCOVE_CALL_ZONE_CREATE, request, sizeof(*create)));

	if (result) {
		kvfree(zone);
		return result;
	}
	zone->handle = create->zone;
	zone->vcpu_count = create->vcpus;
	for (u32 i = 0; i < zone->vcpu_count; i++)
		alcove_vcpu_init(&zone->vcpus[i]);

	/* The descriptor comes last, because it cannot be taken back. */
	result = alcove_request_out(ALCOVE_IOCTL_ZONE_CREATE, argument, request);
	if (!result)
		result =
			anon_inode_getfd("alcove-zone", &zone_operations, zone, O_RDWR | O_CLOEXEC);
	if (result < 0)
		destroy(zone);
	return result;
}
