#include "boot/linux.h"

#include "base/log.h"
#include "base/x86.h"
#include "boot/efi.h"
#include "memory/physical.h"

#define HEADER_MAGIC 0x53726448 /* "HdrS" */
#define PROTOCOL_WITH_RSDP 0x20e
#define KERNEL_IS_64BIT 1
#define UNKNOWN_LOADER 0xff
#define SECTOR_BYTES 512
#define ENTRY_64_OFFSET 0x200
#define MAX_E820_ENTRIES 128
#define SETUP_MORE_E820 1
#define EFI64_LOADER 0x34364c45 /* "EL64" */
#define SECURE_BOOT_ON 3
#define VIDEO_VGA 1
#define VIDEO_EFI 0x70
#define VIDEO_HAS_64BIT_BASE 2

struct setup_header {
	uint8_t setup_sectors, unused_1f2[2];
	uint32_t kernel_paragraphs;
	uint8_t unused_1f8[10];
	uint32_t magic;
	uint16_t version;
	uint8_t unused_208[8], loader, unused_211[7];
	uint32_t initrd, initrd_bytes;
	uint8_t unused_220[8];
	uint32_t command_line;
	uint8_t unused_22c[8], is_relocatable, unused_235;
	uint16_t extra_load_flags;
	uint8_t unused_238[0x18];
	uint64_t setup_data;
	uint8_t unused_258[8];
	uint32_t init_bytes;
	uint8_t unused_264[8];
} PACKED;

struct e820_entry {
	uint64_t start, bytes;
	uint32_t kind;
} PACKED;

struct setup_data {
	uint64_t next;
	uint32_t type, bytes;
};

struct screen_info {
	uint8_t unused_00[6], text_mode, text_columns, unused_08[6], text_rows, video_type;
	uint16_t character_height, width, height, pixel_bits;
	uint32_t base, bytes, unused_20;
	uint16_t line_bytes;
	struct {
		uint8_t bits, position;
	} colours[4];
	uint8_t unused_2e[8];
	uint32_t capabilities, base_high;
	uint16_t unused_3e;
} PACKED;

struct efi_info {
	uint32_t loader, system_table, descriptor_bytes, descriptor_version, map, map_bytes;
	uint32_t system_table_high, map_high;
};

struct boot_params {
	struct screen_info screen;
	uint8_t unused_040[0x30];
	uint64_t rsdp;
	uint8_t unused_078[0x148];
	struct efi_info efi;
	uint8_t unused_1e0[8], e820_count, unused_1e9[3], secure_boot, unused_1ed[4];
	struct setup_header header;
	uint8_t unused_26c[0x64];
	struct e820_entry e820[MAX_E820_ENTRIES];
	uint8_t unused_cd0[0x330];
} PACKED;

_Static_assert(offsetof(struct boot_params, header) == 0x1f1, "zero page");
_Static_assert(offsetof(struct boot_params, e820) == 0x2d0, "zero page");
_Static_assert(sizeof(struct boot_params) == PAGE_BYTES, "zero page");
_Static_assert(sizeof(struct e820_entry) * MAX_RANGES * KIND_COUNT <=
		       HANDOFF_EFI_MAP - HANDOFF_MORE_E820,
	       "no room for the longest memory map");

static const uint64_t boot_gdt[] = {0, 0, 0x00af9b000000ffff, 0x00cf93000000ffff};

static uint64_t setup_bytes(const struct setup_header *header)
{
	return (header->setup_sectors + 1ULL) * SECTOR_BYTES;
}

static struct setup_header read_setup_header(struct range file)
{
	struct setup_header header;

	physical_read(&header, file.start + offsetof(struct boot_params, header), sizeof(header));
	if (range_bytes(file) < PAGE_BYTES || header.magic != HEADER_MAGIC)
		panic("dom0's kernel is not a bzImage");
	if (range_bytes(file) <= setup_bytes(&header) ||
	    range_bytes(file) < setup_bytes(&header) + header.kernel_paragraphs * 16ULL - 15)
		panic("dom0's kernel is cut short");
	if (header.version < PROTOCOL_WITH_RSDP || !header.is_relocatable ||
	    !(header.extra_load_flags & KERNEL_IS_64BIT))
		panic("dom0's kernel must be a relocatable 64-bit Linux, 5.0 or later");
	return header;
}

uint64_t linux_measure(struct range file)
{
	return max_u64(read_setup_header(file).init_bytes, range_bytes(file));
}

/* Linux sorts the entries itself. Those that the zero page cannot hold go to the address more. */
static void describe_memory(struct boot_params *params, const struct memory_map *map, phys_t more)
{
	struct setup_data rest = {.type = SETUP_MORE_E820};

	for (unsigned kind = KIND_RAM; kind < KIND_COUNT; kind++) {
		for (size_t i = 0; i < map->of[kind].count; i++) {
			struct range range = map->of[kind].at[i];
			struct e820_entry entry = {range.start, range_bytes(range), kind};

			if (params->e820_count < MAX_E820_ENTRIES) {
				params->e820[params->e820_count++] = entry;
				continue;
			}
			physical_write(more + sizeof(rest) + rest.bytes, &entry, sizeof(entry));
			rest.bytes += sizeof(entry);
		}
	}
	physical_write(more, &rest, sizeof(rest));
	params->header.setup_data = rest.bytes ? more : 0;
}

static struct screen_info describe_screen(const struct screen *screen)
{
	const struct frame_buffer *pixels = &screen->pixels;
	struct screen_info info = {0};

	if (screen->kind == SCREEN_TEXT) {
		info.video_type = VIDEO_VGA;
		info.text_mode = 3;
		info.text_columns = 80;
		info.text_rows = 25;
		info.character_height = 16;
	} else if (screen->kind == SCREEN_PIXELS) {
		info.video_type = VIDEO_EFI;
		info.width = pixels->width;
		info.height = pixels->height;
		info.pixel_bits = pixels->pixel_bits;
		info.line_bytes = pixels->line_bytes;
		info.bytes = pixels->line_bytes * pixels->height;
		info.base = pixels->address;
		info.base_high = pixels->address >> 32;
		info.capabilities = VIDEO_HAS_64BIT_BASE;
		for (size_t i = 0; i < COUNT_OF(pixels->colours); i++) {
			info.colours[i].bits = pixels->colours[i].bits;
			info.colours[i].position = pixels->colours[i].position;
		}
	}
	return info;
}

static struct efi_info describe_efi(const struct efi_firmware *efi, const struct layout *layout)
{
	struct range room = {layout->handoff + HANDOFF_EFI_MAP, layout->handoff + HANDOFF_BYTES};

	if (!efi->system_table)
		return (struct efi_info){0};
	return (struct efi_info){
		.loader = EFI64_LOADER,
		.system_table = efi->system_table,
		.system_table_high = efi->system_table >> 32,
		.descriptor_bytes = efi->descriptor_bytes,
		.descriptor_version = efi->descriptor_version,
		.map = room.start,
		.map_bytes = efi_write_map(efi, &layout->dom0_map.of[KIND_RAM], room),
	};
}

static void write_page_tables(phys_t root)
{
	const uint64_t access = PTE_PRESENT | PTE_WRITABLE;
	phys_t pointers = root + PAGE_BYTES;
	phys_t directories = pointers + PAGE_BYTES;
	uint64_t entries[512] = {pointers | access};

	physical_write(root, entries, sizeof(entries));
	for (uint64_t gib = 0; gib < 4; gib++)
		entries[gib] = (directories + gib * PAGE_BYTES) | access;
	physical_write(pointers, entries, sizeof(entries));
	for (uint64_t gib = 0; gib < 4; gib++) {
		for (uint64_t i = 0; i < COUNT_OF(entries); i++)
			entries[i] = (gib * GIB + i * LARGE_PAGE_BYTES) | access | PTE_LARGE;
		physical_write(directories + gib * PAGE_BYTES, entries, sizeof(entries));
	}
}

phys_t linux_load(const struct boot_info *info, const struct layout *layout)
{
	struct boot_params params = {
		.screen = describe_screen(&info->screen),
		.rsdp = layout->handoff + HANDOFF_RSDP,
		.efi = describe_efi(&info->efi, layout),
		/* Linux then locks itself down, as when its own stub has started it. */
		.secure_boot = info->has_secure_boot ? SECURE_BOOT_ON : 0,
		.header = read_setup_header(info->kernel),
	};
	phys_t body = info->kernel.start + setup_bytes(&params.header);

	physical_copy(layout->kernel, body, info->kernel.end - body);
	params.header.loader = UNKNOWN_LOADER;
	params.header.initrd = info->initrd.start;
	params.header.initrd_bytes = range_bytes(info->initrd);
	params.header.command_line = layout->handoff + HANDOFF_COMMAND_LINE;
	describe_memory(&params, &layout->dom0_map, layout->handoff + HANDOFF_MORE_E820);

	physical_write(layout->handoff + HANDOFF_BOOT_PARAMS, &params, sizeof(params));
	physical_write(params.header.command_line, info->kernel_options,
		       sizeof(info->kernel_options));
	physical_write(layout->handoff + HANDOFF_GDT, boot_gdt, sizeof(boot_gdt));
	write_page_tables(layout->handoff + HANDOFF_PAGE_TABLES);
	return layout->kernel + ENTRY_64_OFFSET;
}

struct alcove_vcpu_start linux_start_state(const struct layout *layout, phys_t entry)
{
	return (struct alcove_vcpu_start){
		.gdt_base = layout->handoff + HANDOFF_GDT,
		.gdt_limit = sizeof(boot_gdt) - 1,
		.cr3 = layout->handoff + HANDOFF_PAGE_TABLES,
		.rip = entry,
		.rsi = layout->handoff + HANDOFF_BOOT_PARAMS,
	};
}
