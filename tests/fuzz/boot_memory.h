/* Takes the place of memory/physical.c, and holds boot code to the memory that is its to touch. */
#ifndef ALCOVE_TESTS_FUZZ_BOOT_MEMORY_H
#define ALCOVE_TESTS_FUZZ_BOOT_MEMORY_H

#include "fake/fake.h"
#include "fuzz.h"

/* Starts as nothing writable, and everything readable. */
extern struct boot_memory {
	struct range readable;
	struct ranges writable;
} boot_memory;

/* Powers the machine on, and runs the boot. It may stop the host with a reason, as a refusal. */
void boot_memory_run(enum alcove_backend vendor, void (*boot)(struct input *), struct input *input);

/* Copies the rest of the input to the address. */
struct range boot_memory_place(struct input *input, phys_t address);

#endif
