#include "boot/linux.h"

#include "base/log.h"
#include "base/x86.h"
#include "memory/physical.h"

#define HEADER_MAGIC 0x53726448 /* "HdrS" */
#define PROTOCOL_WITH_RSDP 0x20e
#define KERNEL_IS_64BIT 1
#define UNKNOWN_LOADER 0xff
#define SECTOR_BYTES 512
#define ENTRY_64_OFFSET 0x200
#define MAX_E820_ENTRIES 128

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
	uint8_t unused_238[0x28];
	uint32_t init_bytes;
	uint8_t unused_264[8];
} PACKED;

struct e820_entry {
	uint64_t start, bytes;
	uint32_t kind;
} PACKED;

struct boot_params {
	uint8_t screen[0x70];
	uint64_t rsdp;
	uint8_t unused_078[0x170], e820_count, unused_1e9[8];
	struct setup_header header;
	uint8_t unused_26c[0x64];
	struct e820_entry e820[MAX_E820_ENTRIES];
	uint8_t unused_cd0[0x330];
} PACKED;

_Static_assert(offsetof(struct boot_params, header) == 0x1f1, "zero page");
_Static_assert(offsetof(struct boot_params, e820) == 0x2d0, "zero page");
_Static_assert(sizeof(struct boot_params) == PAGE_BYTES, "zero page");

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

/* Linux sorts the entries itself. */
static void describe_memory(struct boot_params *params, const struct memory_map *map)
{
	for (unsigned kind = KIND_RAM; kind < KIND_COUNT; kind++) {
		for (size_t i = 0; i < map->of[kind].count; i++) {
			struct range range = map->of[kind].at[i];

			if (params->e820_count == MAX_E820_ENTRIES)
				panic("dom0's memory map has more than %u ranges",
				      MAX_E820_ENTRIES);
			params->e820[params->e820_count++] =
				(struct e820_entry){range.start, range_bytes(range), kind};
		}
	}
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
	/* struct screen_info for the BIOS's mode 3: 80 by 25 characters of 16 lines, on a VGA. */
	static const uint8_t text_screen[] = {[6] = 3, [7] = 80, [14] = 25, [15] = 1, [16] = 16};
	struct boot_params params = {
		.rsdp = layout->handoff + HANDOFF_RSDP,
		.header = read_setup_header(info->kernel),
	};
	phys_t body = info->kernel.start + setup_bytes(&params.header);

	physical_copy(layout->kernel, body, info->kernel.end - body);
	if (!info->is_uefi)
		memcpy(params.screen, text_screen, sizeof(text_screen));
	params.header.loader = UNKNOWN_LOADER;
	params.header.initrd = info->initrd.start;
	params.header.initrd_bytes = range_bytes(info->initrd);
	params.header.command_line = layout->handoff + HANDOFF_COMMAND_LINE;
	describe_memory(&params, &layout->dom0_map);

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
