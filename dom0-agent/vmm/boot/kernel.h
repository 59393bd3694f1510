/*
 * Loads an ELF vmlinux, and moves it to a random virtual address, as a bzImage's decompressor
 * would. The file may be anyone's, so this runs inside the jail.
 */
#ifndef ALCOVE_VMM_KERNEL_H
#define ALCOVE_VMM_KERNEL_H

#include <elf.h>

#include "base/error.h"
#include "protocol/guest_memory.h"

/* The boot tables lie below the first, and the boot page tables end at the second. */
#define KERNEL_LOWEST_ADDRESS (1ULL << 20)
#define KERNEL_HIGHEST_ADDRESS (1ULL << 29)
#define KERNEL_MAX_SEGMENTS 16

struct kernel {
	int fd;
	uint64_t entry;
	uint64_t end;				/* the physical address after its last byte */
	uint64_t trailer_offset, trailer_bytes; /* what the file has after its ELF parts */
	size_t segment_count;
	Elf64_Phdr segments[KERNEL_MAX_SEGMENTS]; /* the loadable ones */
};

int kernel_inspect(struct kernel *kernel, int fd, struct error *error);

/* Whether one segment's bytes in the file cover that range of physical addresses. */
bool kernel_holds(const struct kernel *kernel, uint64_t address, size_t bytes);

/* Linux maps its image somewhere in this window. */
#define KASLR_WINDOW_START 0xffffffff80000000ULL
#define KASLR_WINDOW_BYTES (1ULL << 30)

/*
 * Takes the output of Linux's arch/x86/tools/relocs, appended to the ELF file. Returns 1, or 0 if
 * there is none and the kernel stays where it was linked.
 */
int kernel_randomise(const struct kernel *kernel, const struct guest_memory *memory,
		     struct error *error);

#endif
