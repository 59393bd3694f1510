/*
 * A UEFI program that starts the hypervisor as GRUB's Multiboot2 commands would. All that it
 * starts is in sections of its own file, so one signature covers it. It takes no arguments.
 */
#ifndef HYPERVISOR_STUB_STUB_H
#define HYPERVISOR_STUB_STUB_H

#include "base/ranges.h"

#include <efi.h>

/* Each is in memory below 4 GiB, or empty. */
struct payload {
	struct range options, kernel, kernel_options, initrd;
};

EFI_STATUS EFIAPI efi_main(EFI_HANDLE image, EFI_SYSTEM_TABLE *system);

/* Empty if there is no room. */
struct range stub_allocate(EFI_SYSTEM_TABLE *system, EFI_MEMORY_TYPE type, uint64_t bytes);

/* Ends the boot services, and returns the address of the boot information, or else 0. */
phys_t stub_take_over(EFI_HANDLE image, EFI_SYSTEM_TABLE *system, const struct payload *payload);

/* Leaves 64-bit mode for the entry point. It must be copied below 4 GiB. */
typedef void stub_jump(uint32_t entry, uint32_t information);
extern const uint8_t stub_jump_start[] __attribute__((visibility("hidden")));
extern const uint8_t stub_jump_end[] __attribute__((visibility("hidden")));

/* UEFI maps all memory one to one. */
static inline void *at_address(phys_t address)
{
	return (void *)address; /* NOLINT(performance-no-int-to-ptr) */
}

#endif
