/*
 * Moves a loaded kernel to a random virtual address, which a bzImage's decompressor would do. It
 * takes the output of Linux's arch/x86/tools/relocs, appended to the ELF file.
 */
#ifndef ALCOVE_VMM_KASLR_H
#define ALCOVE_VMM_KASLR_H

#include "vmm/boot/kernel.h"

/* Linux maps its image somewhere in this window. */
#define KASLR_WINDOW_START 0xffffffff80000000ULL
#define KASLR_WINDOW_BYTES (1ULL << 30)

/* Returns 1, or 0 if the file has no relocations and the kernel stays where it was linked. */
int kaslr_apply(const struct kernel *kernel, const struct guest_memory *memory,
		struct error *error);

#endif
