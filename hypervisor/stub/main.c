/* Finds the parts in this file's sections, and puts them where the hypervisor expects them. */
#include "stub/stub.h"

#define PE_HEADER_POINTER 0x3c
#define MULTIBOOT_HEADER_MAGIC 0xe85250d6
#define MULTIBOOT_SEARCH_BYTES 32768
#define READING_TIME_US 5000000

struct pe_header {
	uint32_t signature;
	uint16_t machine, section_count;
	uint32_t unused[3];
	uint16_t optional_bytes, characteristics;
};

struct pe_section {
	char name[8];
	uint32_t bytes, address, unused[6];
};

/* As machine/entry.S has it: at the image's start, with these two tags first. */
struct multiboot_header {
	uint32_t magic, unused[3];
	uint32_t address_tag[2], header, start, data_end, end;
	uint32_t entry_tag[2], entry;
};

static struct range find_section(phys_t base, const char name[8])
{
	phys_t at = base + *(const uint32_t *)at_address(base + PE_HEADER_POINTER);
	const struct pe_header *header = at_address(at);
	const struct pe_section *all = at_address(at + sizeof(*header) + header->optional_bytes);

	for (const struct pe_section *each = all; each < all + header->section_count; each++) {
		if (!memcmp(each->name, name, sizeof(each->name)))
			return (struct range){base + each->address,
					      base + each->address + each->bytes};
	}
	return (struct range){0};
}

struct range stub_allocate(EFI_SYSTEM_TABLE *system, EFI_MEMORY_TYPE type, uint64_t bytes)
{
	EFI_PHYSICAL_ADDRESS start = 4 * GIB - PAGE_BYTES - 1;

	if (!bytes ||
	    system->BootServices->AllocatePages(AllocateMaxAddress, type,
						align_up(bytes, PAGE_BYTES) / PAGE_BYTES, &start))
		return (struct range){0};
	return (struct range){start, start + bytes};
}

/* The firmware may have put this file anywhere, and Multiboot2's addresses have 32 bits. */
static struct range copy_low(EFI_SYSTEM_TABLE *system, EFI_MEMORY_TYPE type, struct range from)
{
	struct range to = stub_allocate(system, type, range_bytes(from));

	memcpy(at_address(to.start), at_address(from.start), range_bytes(to));
	return to;
}

/* Returns the entry point, or 0. */
static phys_t load_hypervisor(EFI_SYSTEM_TABLE *system, struct range file)
{
	phys_t end = min_u64(file.end, file.start + MULTIBOOT_SEARCH_BYTES);

	for (phys_t at = file.start; at + sizeof(struct multiboot_header) <= end; at += 8) {
		const struct multiboot_header *header = at_address(at);
		uint32_t data_bytes = header->data_end - header->start;

		if (header->magic != MULTIBOOT_HEADER_MAGIC || data_bytes > file.end - at)
			continue;

		struct range to = stub_allocate(system, EfiLoaderCode, header->end - header->start);

		if (range_bytes(to) < data_bytes)
			return 0;
		memset(at_address(to.start), 0, range_bytes(to));
		memcpy(at_address(to.start), header, data_bytes);
		return to.start + (header->entry - header->start);
	}
	return 0;
}

static EFI_STATUS give_up(EFI_SYSTEM_TABLE *system, CHAR16 *reason)
{
	system->ConOut->OutputString(system->ConOut, reason);
	system->BootServices->Stall(READING_TIME_US);
	return EFI_LOAD_ERROR;
}

EFI_STATUS EFIAPI efi_main(EFI_HANDLE image, EFI_SYSTEM_TABLE *system)
{
	EFI_GUID protocol = LOADED_IMAGE_PROTOCOL;
	EFI_LOADED_IMAGE *self;

	if (system->BootServices->HandleProtocol(image, &protocol, (void **)&self))
		return EFI_LOAD_ERROR;

	phys_t base = (phys_t)self->ImageBase;
	phys_t entry = load_hypervisor(system, find_section(base, ".hyper\0"));
	struct range jump =
		copy_low(system, EfiLoaderCode,
			 (struct range){(phys_t)stub_jump_start, (phys_t)stub_jump_end});
	struct payload payload = {
		.options = find_section(base, ".hyperop"),
		.kernel = copy_low(system, EfiLoaderData, find_section(base, ".dom0\0\0")),
		.kernel_options = find_section(base, ".dom0op"),
		.initrd = copy_low(system, EfiLoaderData, find_section(base, ".dom0rd")),
	};

	if (!entry || !jump.end || !payload.kernel.end || !payload.initrd.end)
		return give_up(system, u"alcove: a part of this image is missing or damaged, or "
				       u"there is no room for it below 4 GiB\r\n");

	phys_t information = stub_take_over(image, system, &payload);

	if (information)
		((stub_jump *)at_address(jump.start))(entry, information);
	return give_up(system, u"alcove: the firmware did not hand over the machine\r\n");
}
