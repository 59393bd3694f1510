// SPDX-License-Identifier: GPL-2.0 OR MIT
/* A zone's memory in its VMM's address space. */
#include "driver.h"

#include <linux/mm.h>
#include <linux/sched/signal.h>

#define DRY_POOL_PAUSE_MS 20

static int grant(const struct alcove_zone *zone, u64 address, u32 flags,
		 struct alcove_zone_grant *granted)
{
	union alcove_request request = {
		.zone_grant = {.zone = zone->handle, .address = address, .flags = flags},
	};
	enum alcove_status status;
	unsigned long generation;

	do {
		generation = alcove_pool_generation();
		status = alcove_hypercall(ALCOVE_CALL_ZONE_GRANT, &request, sizeof(*granted));
	} while (status == ALCOVE_ERR_NO_MEMORY && !fatal_signal_pending(current) &&
		 alcove_pool_wait(generation));
	*granted = request.zone_grant;
	return alcove_errno(status);
}

/* Maps as much of the granted extent as the area holds: one fault is dearer than many entries. */
static vm_fault_t map_extent(struct vm_fault *vmf, struct alcove_zone_grant granted)
{
	struct vm_area_struct *vma = vmf->vma;
	pgoff_t first = PHYS_PFN(granted.address);
	pgoff_t end = min(first + PHYS_PFN(granted.bytes), vma->vm_pgoff + vma_pages(vma));

	for (pgoff_t page = max(first, vma->vm_pgoff); page < end; page++) {
		unsigned long address = vma->vm_start + PFN_PHYS(page - vma->vm_pgoff);
		vm_fault_t result =
			vmf_insert_pfn(vma, address, PHYS_PFN(granted.frame) + page - first);

		if (result & VM_FAULT_ERROR)
			return result;
	}
	return VM_FAULT_NOPAGE;
}

static vm_fault_t fault(struct vm_fault *vmf)
{
	struct alcove_zone *zone = vmf->vma->vm_file->private_data;
	struct alcove_zone_grant granted;
	int error;

	scoped_guard(rwsem_read, &zone->grants)
	{
		error = grant(zone, PFN_PHYS(vmf->pgoff), 0, &granted);
		if (!error)
			return map_extent(vmf, granted);
	}
	if (error == -EALREADY)
		return VM_FAULT_HWPOISON;
	if (error != -ENOMEM || fatal_signal_pending(current))
		return VM_FAULT_SIGBUS;
	/* The access is made again, until some zone has given memory back. */
	schedule_timeout_killable(msecs_to_jiffies(DRY_POOL_PAUSE_MS));
	return VM_FAULT_NOPAGE;
}

static const struct vm_operations_struct zone_vm_operations = {.fault = fault};

/* A mapping holds the file open, so every one is gone before the zone's grants are revoked. */
int alcove_zone_mmap(struct file *file, struct vm_area_struct *vma)
{
	if (!(vma->vm_flags & VM_SHARED))
		return -EINVAL;
	vm_flags_set(vma, VM_PFNMAP | VM_IO | VM_DONTEXPAND | VM_DONTDUMP | VM_DONTCOPY);
	vma->vm_ops = &zone_vm_operations;
	return 0;
}

int alcove_zone_populate(const struct alcove_zone *zone, struct alcove_memory_range range)
{
	struct alcove_zone_grant granted;
	u64 end;

	if (!PAGE_ALIGNED(range.address | range.bytes) ||
	    check_add_overflow(range.address, range.bytes, &end))
		return -EINVAL;
	for (u64 at = range.address; at < end; at = granted.address + granted.bytes) {
		int error = grant(zone, at, ALCOVE_GRANT_LARGE, &granted);

		if (error)
			return error;
		if (fatal_signal_pending(current))
			return -EINTR;
		cond_resched();
	}
	return 0;
}

static int take_back(struct file *file, struct alcove_memory_range range)
{
	struct alcove_zone *zone = file->private_data;
	union alcove_request request = {.zone_discard = {zone->handle, range.address, range.bytes}};
	int error = 0;

	guard(rwsem_write)(&zone->grants);
	unmap_mapping_range(file->f_mapping, range.address, range.bytes, true);
	while (!error && request.zone_discard.bytes) {
		error = alcove_errno(alcove_hypercall(ALCOVE_CALL_ZONE_DISCARD, &request,
						      sizeof(request.zone_discard)));
		cond_resched();
	}
	/* Otherwise one vCPU could see an old page, and another the new one. */
	alcove_pool_sync_cpus();
	return error;
}

int alcove_zone_discard(struct file *file, struct alcove_memory_range range)
{
	if (range.address > LLONG_MAX || range.bytes > LLONG_MAX - range.address)
		return -EINVAL;
	/* To unmap_mapping_range, no bytes would mean all of them. */
	if (!range.bytes)
		return 0;

	int error = take_back(file, range);

	/* A zone that frees memory again and again pays for the clearing. */
	alcove_pool_reclaim_now(error ? 0 : range.bytes);
	return error;
}
