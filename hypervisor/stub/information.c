/* Asks the firmware for what boot/multiboot.c reads. */
#include "boot/multiboot.h"
#include "stub/stub.h"

/* For all but the command lines and the maps, and for what the map grows by meanwhile. */
#define SPARE_BYTES (2 * PAGE_BYTES)

static const EFI_GUID shim_vendor = {
	0x605dab50, 0xe046, 0x4300, {0xab, 0xb6, 0x3d, 0xd8, 0x10, 0xdd, 0x8b, 0x23}};

/* Returns the body, which is clear. */
static void *add_tag(phys_t *next, enum multiboot_tag_type type, uint64_t body_bytes)
{
	struct multiboot_tag *tag = at_address(*next);

	*tag = (struct multiboot_tag){type, sizeof(*tag) + body_bytes};
	*next += align_up(tag->size, 8);
	return memset(tag + 1, 0, body_bytes);
}

static void add_module(phys_t *next, struct range file, struct range text)
{
	uint32_t *body = add_tag(next, TAG_MODULE, 2 * sizeof(*body) + range_bytes(text) + 1);

	body[0] = file.start;
	body[1] = file.end;
	memcpy(body + 2, at_address(text.start), range_bytes(text));
}

static void add_acpi_root(phys_t *next, const EFI_SYSTEM_TABLE *system)
{
	const EFI_GUID old = ACPI_TABLE_GUID, new = ACPI_20_TABLE_GUID;

	for (size_t i = 0; i < system->NumberOfTableEntries; i++) {
		const EFI_CONFIGURATION_TABLE *table = &system->ConfigurationTable[i];

		if (!memcmp(&table->VendorGuid, &old, sizeof(old)))
			memcpy(add_tag(next, TAG_OLD_RSDP, 20), table->VendorTable, 20);
		if (!memcmp(&table->VendorGuid, &new, sizeof(new)))
			memcpy(add_tag(next, TAG_NEW_RSDP, 36), table->VendorTable, 36);
	}
}

/* Only the two usual formats, with a byte for each colour. */
static void add_screen(phys_t *next, const EFI_SYSTEM_TABLE *system)
{
	EFI_GUID protocol = EFI_GRAPHICS_OUTPUT_PROTOCOL_GUID;
	EFI_GRAPHICS_OUTPUT_PROTOCOL *output;

	if (system->BootServices->LocateProtocol(&protocol, NULL, (void **)&output) ||
	    output->Mode->Info->PixelFormat > PixelBlueGreenRedReserved8BitPerColor)
		return;

	const EFI_GRAPHICS_OUTPUT_MODE_INFORMATION *mode = output->Mode->Info;
	uint8_t red = mode->PixelFormat == PixelRedGreenBlueReserved8BitPerColor ? 0 : 16;
	struct frame_buffer *pixels = add_tag(next, TAG_FRAME_BUFFER, sizeof(*pixels));

	*pixels = (struct frame_buffer){.address = output->Mode->FrameBufferBase,
					.line_bytes = mode->PixelsPerScanLine * 4,
					.width = mode->HorizontalResolution,
					.height = mode->VerticalResolution,
					.pixel_bits = 32,
					.type = FRAME_BUFFER_RGB,
					.colours = {{red, 8}, {8, 8}, {16 - red, 8}}};
}

/* The attributes of a variable that is 1, or else 0. */
static uint32_t flag(const EFI_SYSTEM_TABLE *system, CHAR16 *name, EFI_GUID vendor)
{
	uint8_t value = 0;
	UINTN bytes = sizeof(value);
	UINT32 attributes = 0;

	system->RuntimeServices->GetVariable(name, &vendor, &attributes, &bytes, &value);
	return value == 1 ? attributes : 0;
}

/* As Linux's own stub judges it. An owner can tell shim to check nothing, and only shim can then
 * have set a variable that does not outlast a reset. */
static bool has_secure_boot(const EFI_SYSTEM_TABLE *system)
{
	uint32_t waiver = flag(system, u"MokSBStateRT", shim_vendor);

	return flag(system, u"SecureBoot", (EFI_GUID)EFI_GLOBAL_VARIABLE) &&
	       !flag(system, u"SetupMode", (EFI_GUID)EFI_GLOBAL_VARIABLE) &&
	       (!waiver || (waiver & EFI_VARIABLE_NON_VOLATILE));
}

static enum memory_kind kind_of(uint32_t type)
{
	if (type == EfiConventionalMemory || (type >= EfiLoaderCode && type <= EfiBootServicesData))
		return KIND_RAM;
	if (type == EfiACPIReclaimMemory)
		return KIND_ACPI_TABLES;
	if (type == EfiACPIMemoryNVS)
		return KIND_ACPI_STORAGE;
	return type == EfiUnusableMemory ? KIND_DEFECTIVE : KIND_RESERVED;
}

static void add_maps(phys_t *next, const uint8_t *map, UINTN bytes, UINTN stride, UINT32 version)
{
	uint32_t *copy = add_tag(next, TAG_EFI_MAP, 2 * sizeof(*copy) + bytes);
	struct multiboot_map_entry *entry;
	uint32_t *plain =
		add_tag(next, TAG_MEMORY_MAP, 2 * sizeof(*plain) + bytes / stride * sizeof(*entry));

	copy[0] = stride;
	copy[1] = version;
	memcpy(copy + 2, map, bytes);
	plain[0] = sizeof(*entry);
	entry = (void *)(plain + 2);
	for (UINTN at = 0; at + stride <= bytes; at += stride) {
		const EFI_MEMORY_DESCRIPTOR *each = (const void *)(map + at);

		*entry++ = (struct multiboot_map_entry){each->PhysicalStart,
							each->NumberOfPages * PAGE_BYTES,
							kind_of(each->Type), 0};
	}
}

phys_t stub_take_over(EFI_HANDLE image, EFI_SYSTEM_TABLE *system, const struct payload *payload)
{
	EFI_BOOT_SERVICES *services = system->BootServices;
	UINTN bytes = 0, key, stride;
	UINT32 version;

	services->GetMemoryMap(&bytes, NULL, &key, &stride, &version);

	struct range map = stub_allocate(system, EfiLoaderData, bytes + SPARE_BYTES);
	uint64_t text_bytes = range_bytes(payload->options) + range_bytes(payload->kernel_options);
	uint64_t most_bytes = SPARE_BYTES + 2 * range_bytes(map) + text_bytes;
	phys_t start = stub_allocate(system, EfiLoaderData, most_bytes).start;
	phys_t next = start + 8;

	if (!map.end || !start)
		return 0;
	memcpy(add_tag(&next, TAG_COMMAND_LINE, range_bytes(payload->options) + 1),
	       at_address(payload->options.start), range_bytes(payload->options));
	add_module(&next, payload->kernel, payload->kernel_options);
	add_module(&next, payload->initrd, (struct range){0});
	*(phys_t *)add_tag(&next, TAG_EFI64_TABLE, sizeof(phys_t)) = (phys_t)system;
	add_acpi_root(&next, system);
	add_screen(&next, system);
	if (has_secure_boot(system))
		add_tag(&next, TAG_SECURE_BOOT, 0);

	/* The first try stops the firmware's timers, one of which may have changed the map. */
	for (unsigned try = 0; try < 2; try++) {
		bytes = range_bytes(map);
		if (services->GetMemoryMap(&bytes, at_address(map.start), &key, &stride,
					   &version) ||
		    services->ExitBootServices(image, key))
			continue;
		add_maps(&next, at_address(map.start), bytes, stride, version);
		add_tag(&next, TAG_END, 0);
		*(uint64_t *)at_address(start) = next - start;
		return start;
	}
	return 0;
}
