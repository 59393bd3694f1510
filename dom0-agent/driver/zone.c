// SPDX-License-Identifier: GPL-2.0 OR MIT
/* A zone's file descriptor, which is the capability for it. */
#include "driver.h"

#include <linux/module.h>
#include <linux/nospec.h>

static struct alcove_vcpu *find_vcpu(struct alcove_zone *zone, unsigned long id)
{
	return id < zone->vcpu_count ? &zone->vcpus[array_index_nospec(id, zone->vcpu_count)]
				     : NULL;
}

static int start(struct alcove_vcpu *vcpu, union alcove_request *request)
{
	int error = alcove_errno(
		alcove_hypercall(ALCOVE_CALL_VCPU_START, request, sizeof(request->vcpu_start)));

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

static int serve(struct file *file, unsigned int command, unsigned long argument,
		 union alcove_request *request)
{
	struct alcove_zone *zone = file->private_data;
	size_t size = _IOC_SIZE(command);
	struct alcove_vcpu *vcpu;

	if (command == ALCOVE_IOCTL_POPULATE)
		return alcove_zone_populate(zone, request->range);
	if (command == ALCOVE_IOCTL_DISCARD)
		return alcove_zone_discard(file, request->range);
	if (command == ALCOVE_IOCTL_DOORBELL)
		return alcove_doorbell_add(zone, &request->doorbell);
	if (command == ALCOVE_IOCTL_LINE)
		return alcove_line_route(zone, &request->line);
	/* Whatever the caller wrote there, it reaches its own zone and no other. */
	request->zone = zone->handle;
	switch (command) {
	case ALCOVE_IOCTL_VCPU_RUN:
		vcpu = find_vcpu(zone, request->vcpu_run.vcpu);
		return vcpu ? alcove_vcpu_run(zone, vcpu, request) : -ENOENT;
	case ALCOVE_IOCTL_VCPU_INTERRUPT:
		vcpu = find_vcpu(zone, request->vcpu_interrupt.vcpu);
		return vcpu ? alcove_vcpu_interrupt(vcpu, request->vcpu_interrupt.vector) : -ENOENT;
	case ALCOVE_IOCTL_VCPU_START:
		vcpu = find_vcpu(zone, request->vcpu_start.vcpu);
		return vcpu ? start(vcpu, request) : -ENOENT;
	case ALCOVE_IOCTL_VCPU_RECALL:
		return recall(find_vcpu(zone, argument));
	case ALCOVE_IOCTL_READ:
		return alcove_zone_read(&request->zone_read);
	case ALCOVE_IOCTL_VCPU_SAVE:
		return alcove_vcpu_save(zone, request);
	case ALCOVE_IOCTL_VCPU_LOAD:
		return alcove_vcpu_load(request);
	case ALCOVE_IOCTL_DOZE:
		alcove_vcpu_set_dozing(zone, argument);
		return 0;
	case ALCOVE_IOCTL_SHED:
		return alcove_zone_shed(zone->handle);
	case ALCOVE_IOCTL_REFILL:
		return alcove_zone_prefill(zone->handle);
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
		error = serve(file, command, argument, &request);
	return error ? error : alcove_request_out(command, argument, &request);
}

const struct file_operations alcove_zone_operations = {
	.owner = THIS_MODULE,
	.release = alcove_zone_release,
	.unlocked_ioctl = zone_ioctl,
	.mmap = alcove_zone_mmap,
};
