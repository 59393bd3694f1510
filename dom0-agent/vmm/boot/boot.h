/* Fills a fresh zone's RAM as Linux's 64-bit boot protocol asks. */
#ifndef ALCOVE_VMM_BOOT_H
#define ALCOVE_VMM_BOOT_H

#include <alcove/hypercall.h>

#include "base/error.h"
#include "protocol/guest_memory.h"

struct boot {
	const struct guest_memory *memory;
	int zone_fd;
	int kernel_fd;
	int init_fd;
	uint32_t vcpus;
	uint32_t plugged_slots;
};

/* Gives the first vCPU's state. Fails with EFAULT if the pool is dry. */
int boot_load(const struct boot *boot, struct alcove_vcpu_start *start, struct error *error);

#endif
