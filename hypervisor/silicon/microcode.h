/* Linux loads no microcode as a guest, so the hypervisor takes it from dom0's initramfs. */
#ifndef HYPERVISOR_SILICON_MICROCODE_H
#define HYPERVISOR_SILICON_MICROCODE_H

#include "base/ranges.h"

/* Once, on the boot CPU: keeps the updates for its model. What is malformed is passed over. */
void microcode_find(struct range initrd);

/* On each CPU, before anything reads its features. */
void microcode_load(void);

/* This CPU's; 0 if it does not say. */
uint32_t microcode_revision(void);

#endif
