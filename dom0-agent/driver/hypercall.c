// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Carries requests from user space to the hypervisor and back. */
#include "driver.h"

#include <asm/alternative.h>
#include <asm/cpufeatures.h>
#include <linux/kvm_host.h> /* only for its inline accounting */
#include <linux/mm.h>
#include <linux/sched.h>
#include <linux/uaccess.h>
#include <linux/vmalloc.h>

static_assert(sizeof(union alcove_request) == __alignof__(union alcove_request));

static phys_addr_t physical_address(void *request)
{
	if (is_vmalloc_addr(request))
		return PFN_PHYS(vmalloc_to_pfn(request)) + offset_in_page(request);
	return __pa(request);
}

static __always_inline long enter_hypervisor(long call, unsigned long address, size_t size)
{
	asm volatile(ALTERNATIVE("vmcall", "vmmcall", X86_FEATURE_VMMCALL)
		     : "+a"(call)
		     : "D"(address), "S"(size)
		     : "memory");
	return call;
}

enum alcove_status alcove_hypercall(enum alcove_call call, union alcove_request *request,
				    size_t size)
{
	return enter_hypervisor(call, request ? physical_address(request) : 0, size);
}

/* RCU does not wait for a CPU that runs a zone, which on a tickless one may last any time. */
static noinstr long run_unwatched(unsigned long address)
{
	long status;

	guest_context_enter_irqoff();
	status = enter_hypervisor(ALCOVE_CALL_VCPU_RUN, address, sizeof(struct alcove_vcpu_run));
	guest_context_exit_irqoff();
	return status;
}

enum alcove_status alcove_hypercall_run(union alcove_request *request)
{
	return run_unwatched(physical_address(request));
}

enum alcove_status alcove_hypercall_steps(enum alcove_call call, u64 zone)
{
	union alcove_request request = {.zone = zone};
	enum alcove_status status;

	do {
		cond_resched();
		status = alcove_hypercall(call, &request, sizeof(struct alcove_zone_handle));
	} while (status == ALCOVE_ERR_AGAIN);
	return status;
}

int alcove_errno(enum alcove_status status)
{
	switch (status) {
	case ALCOVE_OK:
		return 0;
	case ALCOVE_ERR_INVALID:
		return -EINVAL;
	case ALCOVE_ERR_NOT_FOUND:
		return -ENOENT;
	case ALCOVE_ERR_NO_MEMORY:
		return -ENOMEM;
	case ALCOVE_ERR_LIMIT:
		return -ENOSPC;
	case ALCOVE_ERR_BUSY:
		return -EBUSY;
	case ALCOVE_ERR_STATE:
		return -EALREADY;
	case ALCOVE_ERR_OTHER_CPU:
		return -ENOEXEC;
	default:
		return -EIO;
	}
}

int alcove_request_in(unsigned int command, unsigned long argument, union alcove_request *request)
{
	if (_IOC_TYPE(command) != ALCOVE_IOCTL_TYPE || _IOC_SIZE(command) > sizeof(*request))
		return -ENOTTY;
	memset(request, 0, sizeof(*request));
	if ((_IOC_DIR(command) & _IOC_WRITE) &&
	    copy_from_user(request, (void __user *)argument, _IOC_SIZE(command)))
		return -EFAULT;
	return 0;
}

int alcove_request_out(unsigned int command, unsigned long argument,
		       const union alcove_request *request)
{
	size_t size = min_t(size_t, _IOC_SIZE(command), sizeof(*request));

	if ((_IOC_DIR(command) & _IOC_READ) && copy_to_user((void __user *)argument, request, size))
		return -EFAULT;
	return 0;
}
