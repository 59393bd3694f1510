/* How the host's RAM is divided between dom0 and the hypervisor. */
#ifndef HYPERVISOR_BOOT_LAYOUT_H
#define HYPERVISOR_BOOT_LAYOUT_H

#include "boot/multiboot.h"

/* What dom0 is handed, as offsets into memory that it is told to leave alone. */
enum handoff {
	HANDOFF_BOOT_PARAMS = 0x0000,
	HANDOFF_COMMAND_LINE = 0x1000,
	HANDOFF_GDT = 0x2000,
	HANDOFF_MAILBOX = 0x3000,
	HANDOFF_PAGE_TABLES = 0x4000,
	HANDOFF_RSDP = 0xa000,
	HANDOFF_XSDT = 0xa040,
	HANDOFF_MADT = 0xb000,
	HANDOFF_MORE_E820 = 0x20000,
	HANDOFF_EFI_MAP = 0x28000,
	HANDOFF_BYTES = 0x40000,
};

struct layout {
	phys_t trampoline; /* a page below 1 MiB, free again once all CPUs run */
	phys_t kernel;
	phys_t handoff;
	struct range heap;
	uint64_t pool_bytes;  /* the most that dom0 may lend to zones */
	struct ranges hidden; /* from dom0: the image and the heap */
	struct memory_map dom0_map;
};

struct layout_wishes {
	struct range image;
	uint64_t kernel_bytes;
	uint64_t dom0_bytes; /* 0 for the default */
};

void layout_plan(const struct boot_info *info, struct layout_wishes wishes, struct layout *layout);

#endif
