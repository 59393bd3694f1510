/* UEFI specification, "EFI_BOOT_SERVICES.GetMemoryMap()". */
#include "boot/efi.h"

#include "base/log.h"
#include "memory/physical.h"

enum efi_memory_type {
	EFI_RESERVED = 0,
	EFI_LOADER_CODE = 1,
	EFI_BOOT_SERVICES_CODE = 3,
	EFI_BOOT_SERVICES_DATA = 4,
	EFI_CONVENTIONAL = 7,
};

struct descriptor {
	uint32_t type, padding;
	uint64_t start, virtual_start, pages, attributes;
};

static bool take_descriptor(const struct efi_firmware *efi, struct range *map,
			    struct descriptor *descriptor)
{
	if (!range_bytes(*map) || range_bytes(*map) < efi->descriptor_bytes)
		return false;
	if (efi->descriptor_bytes < sizeof(*descriptor))
		panic("the firmware's memory map is malformed");
	physical_read(descriptor, range_take(map, efi->descriptor_bytes).start,
		      sizeof(*descriptor));
	return true;
}

static phys_t end_of(const struct descriptor *descriptor)
{
	return descriptor->start + descriptor->pages * PAGE_BYTES;
}

/*
 * The loader calls the boot services' memory free, but tables that Linux reads are there, and some
 * firmware still uses it in SetVirtualAddressMap. Whole large pages make its many pieces few.
 */
void efi_spare_firmware_memory(const struct efi_firmware *efi, struct ranges *unused)
{
	struct descriptor each;

	for (struct range map = efi->map; take_descriptor(efi, &map, &each);) {
		if (each.type == EFI_BOOT_SERVICES_CODE || each.type == EFI_BOOT_SERVICES_DATA)
			ranges_remove(unused,
				      (struct range){align_down(each.start, LARGE_PAGE_BYTES),
						     align_up(end_of(&each), LARGE_PAGE_BYTES)});
	}
}

static bool is_ram(uint32_t type)
{
	return type == EFI_CONVENTIONAL ||
	       (type >= EFI_LOADER_CODE && type <= EFI_BOOT_SERVICES_DATA);
}

/* The longest start of a descriptor that is either all dom0's or not at all. */
static struct descriptor first_piece(struct descriptor piece, const struct ranges *dom0_ram)
{
	for (size_t i = 0; i < dom0_ram->count; i++) {
		phys_t start = align_up(dom0_ram->at[i].start, PAGE_BYTES);
		phys_t end = align_down(dom0_ram->at[i].end, PAGE_BYTES);

		if (end <= piece.start)
			continue;
		if (start <= piece.start) {
			piece.pages = min_u64(piece.pages, (end - piece.start) / PAGE_BYTES);
			return piece;
		}
		piece.pages = min_u64(piece.pages, (start - piece.start) / PAGE_BYTES);
		break;
	}
	piece.type = EFI_RESERVED;
	return piece;
}

/* Linux chooses its own random address from this map, and not from the E820 one. */
uint64_t efi_write_map(const struct efi_firmware *efi, const struct ranges *dom0_ram,
		       struct range room)
{
	struct descriptor rest;
	phys_t next = room.start;

	for (struct range map = efi->map; take_descriptor(efi, &map, &rest);) {
		while (rest.pages) {
			struct descriptor piece =
				is_ram(rest.type) ? first_piece(rest, dom0_ram) : rest;

			if (room.end - next < efi->descriptor_bytes)
				panic("dom0's UEFI memory map has more than %lu entries",
				      range_bytes(room) / efi->descriptor_bytes);
			physical_clear(next, efi->descriptor_bytes);
			physical_write(next, &piece, sizeof(piece));
			next += efi->descriptor_bytes;
			rest.start = end_of(&piece);
			rest.pages -= piece.pages;
		}
	}
	return next - room.start;
}
