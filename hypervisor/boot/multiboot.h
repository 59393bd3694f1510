/* What the boot loader hands over (Multiboot2 specification, "Boot information format"). */
#ifndef HYPERVISOR_BOOT_MULTIBOOT_H
#define HYPERVISOR_BOOT_MULTIBOOT_H

#include "base/ranges.h"
#include "boot/screen.h"

#define MULTIBOOT_BOOT_MAGIC 0x36d76289

enum multiboot_tag_type {
	TAG_END = 0,
	TAG_COMMAND_LINE = 1,
	TAG_MODULE = 3,
	TAG_MEMORY_MAP = 6,
	TAG_FRAME_BUFFER = 8,
	TAG_EFI32_TABLE = 11,
	TAG_EFI64_TABLE = 12,
	TAG_OLD_RSDP = 14,
	TAG_NEW_RSDP = 15,
	TAG_EFI_MAP = 17,
	TAG_SECURE_BOOT = 0x416c6331, /* our own, from the stub: it is on */
};

#define FRAME_BUFFER_RGB 1

struct multiboot_tag {
	uint32_t type, size;
};

struct multiboot_map_entry {
	uint64_t start, bytes;
	uint32_t kind, reserved;
};

/* Multiboot and the BIOS's E820 map number these alike. */
enum memory_kind {
	KIND_RAM = 1,
	KIND_RESERVED = 2,
	KIND_ACPI_TABLES = 3,
	KIND_ACPI_STORAGE = 4,
	KIND_DEFECTIVE = 5,
	KIND_COUNT,
};

/* No address is of two kinds. */
struct memory_map {
	struct ranges of[KIND_COUNT];
};

/* All zero unless the firmware is a 64-bit UEFI, and the loader passed on its memory map. */
struct efi_firmware {
	phys_t system_table;
	struct range map; /* within the loader's structure */
	uint32_t descriptor_bytes, descriptor_version;
};

struct boot_info {
	struct memory_map map;
	struct range kernel, initrd; /* the initrd may be empty */
	char options[256];
	char kernel_options[2048];
	uint8_t rsdp[36]; /* all zero if there is none */
	bool is_uefi, has_secure_boot;
	struct efi_firmware efi;
	struct screen screen;
};

/* Never stops the host, so that the screen can show what multiboot_read refuses. */
struct screen multiboot_find_screen(phys_t address);

/* Copies out all but UEFI's map, so the rest of the loader's structure can be overwritten. */
void multiboot_read(phys_t address, struct boot_info *info);

/* Makes a range the given kind, whatever it was. */
void memory_map_set(struct memory_map *map, struct range range, enum memory_kind kind);

#endif
