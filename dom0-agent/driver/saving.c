// SPDX-License-Identifier: GPL-2.0 OR MIT
/* A zone's pages and vCPUs on their way to and from a snapshot, through buffers of dom0's RAM. */
#include "driver.h"

#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

/* The most that Linux allocates in one piece without fail. */
#define BUFFER_BYTES (PAGE_SIZE << PAGE_ALLOC_COSTLY_ORDER)

/* Gives no bytes only at the end of the zone's RAM, where the address no longer moves. */
static int read_next(struct alcove_zone_read *next, void *buffer, u64 room)
{
	union alcove_request request = {.zone_read = *next};
	struct alcove_zone_read *read = &request.zone_read;
	int error;

	read->buffer = __pa(buffer);
	do {
		cond_resched();
		next->address = read->address;
		read->bytes = room;
		error = alcove_errno(
			alcove_hypercall(ALCOVE_CALL_ZONE_READ, &request, sizeof(*read)));
	} while (!error && !read->bytes && read->address != next->address);
	*next = *read;
	return error;
}

int alcove_zone_read(struct alcove_zone_read *wanted)
{
	void *buffer __free(kfree) = kmalloc(BUFFER_BYTES, GFP_KERNEL_ACCOUNT);
	struct alcove_zone_read next = *wanted;
	u64 room = wanted->bytes;

	if (!buffer)
		return -ENOMEM;
	for (wanted->bytes = 0; wanted->bytes < room && !fatal_signal_pending(current);) {
		u64 end = next.address;
		int error =
			read_next(&next, buffer, min_t(u64, BUFFER_BYTES, room - wanted->bytes));

		if (error)
			return error;
		if (!wanted->bytes)
			wanted->address = end = next.address;
		if (!next.bytes || next.address != end)
			break;
		if (copy_to_user(u64_to_user_ptr(wanted->buffer + wanted->bytes), buffer,
				 next.bytes))
			return -EFAULT;
		wanted->bytes += next.bytes;
		next.address += next.bytes;
	}
	return 0;
}

static int transfer(enum alcove_call call, union alcove_request *request, void *record)
{
	request->vcpu_transfer.record = __pa(record);
	return alcove_errno(alcove_hypercall(call, request, sizeof(request->vcpu_transfer)));
}

int alcove_vcpu_save(struct alcove_zone *zone, union alcove_request *request)
{
	struct alcove_vcpu_record *record __free(kfree) =
		kzalloc(sizeof(*record), GFP_KERNEL_ACCOUNT);
	void __user *to = u64_to_user_ptr(request->vcpu_transfer.record);

	if (!record)
		return -ENOMEM;
	alcove_vcpu_flush_interrupts(zone);
	return transfer(ALCOVE_CALL_VCPU_SAVE, request, record)
		       ?: (copy_to_user(to, record, sizeof(*record)) ? -EFAULT : 0);
}

int alcove_vcpu_load(union alcove_request *request)
{
	void *record __free(kfree) = memdup_user(u64_to_user_ptr(request->vcpu_transfer.record),
						 sizeof(struct alcove_vcpu_record));

	return IS_ERR(record) ? PTR_ERR(record) : transfer(ALCOVE_CALL_VCPU_LOAD, request, record);
}
