/* What dom0 needs to call UEFI's runtime services. Under a BIOS both functions do nothing. */
#ifndef HYPERVISOR_BOOT_EFI_H
#define HYPERVISOR_BOOT_EFI_H

#include "boot/multiboot.h"

/* Removes from the set the RAM that the firmware's tables and code may still be in. */
void efi_spare_firmware_memory(const struct efi_firmware *efi, struct ranges *unused);

/* Copies the memory map, with all RAM that is not dom0's as reserved. Returns the copy's size. */
uint64_t efi_write_map(const struct efi_firmware *efi, const struct ranges *dom0_ram,
		       struct range room);

#endif
