/* Starts dom0 by Linux's 64-bit boot protocol (Documentation/arch/x86/boot.rst). */
#ifndef HYPERVISOR_BOOT_LINUX_H
#define HYPERVISOR_BOOT_LINUX_H

#include "boot/layout.h"

#include <alcove/hypercall.h>

/* How much memory the kernel, a bzImage, needs where it is loaded. */
uint64_t linux_measure(struct range file);

/* Loads the kernel, writes what it is handed, and returns its entry point. */
phys_t linux_load(const struct boot_info *info, const struct layout *layout);

/* The state in which any of dom0's CPUs starts: the first 4 GiB are mapped one to one. */
struct alcove_vcpu_start linux_start_state(const struct layout *layout, phys_t entry);

#endif
