#include "boot/multiboot.h"

#include "base/log.h"
#include "memory/physical.h"

void memory_map_set(struct memory_map *map, struct range range, enum memory_kind kind)
{
	for (unsigned other = KIND_RAM; other < KIND_COUNT; other++)
		ranges_remove(&map->of[other], range);
	ranges_add(&map->of[kind], range);
}

static void read_text(char *text, size_t capacity, struct range from, const char *whose)
{
	if (range_bytes(from) > capacity)
		panic("%s command line is longer than %lu characters", whose, capacity - 1);
	physical_read(text, from.start, range_bytes(from));
	text[capacity - 1] = '\0';
}

static void read_module(struct boot_info *info, struct range body)
{
	uint32_t bounds[2];

	physical_read(bounds, body.start, sizeof(bounds));
	body.start += sizeof(bounds);
	if (!info->kernel.end) {
		info->kernel = (struct range){bounds[0], bounds[1]};
		read_text(info->kernel_options, sizeof(info->kernel_options), body, "dom0's");
	} else if (!info->initrd.end) {
		info->initrd = (struct range){bounds[0], bounds[1]};
	} else {
		panic("too many modules: give dom0's kernel and one initramfs");
	}
}

/* Firmware lists ranges that overlap. Each kind overrides those before it, so RAM always loses. */
static void read_memory_map(struct memory_map *map, struct range body)
{
	struct multiboot_map_entry entry;
	uint32_t stride;

	physical_read(&stride, body.start, sizeof(stride));
	if (stride < sizeof(entry))
		panic("the boot loader's memory map is malformed");
	for (unsigned kind = KIND_RAM; kind < KIND_COUNT; kind++) {
		for (phys_t at = body.start + 8; at + sizeof(entry) <= body.end; at += stride) {
			physical_read(&entry, at, sizeof(entry));
			if (entry.kind < KIND_RAM || entry.kind >= KIND_COUNT)
				entry.kind = KIND_RESERVED;
			if (entry.kind == kind)
				memory_map_set(
					map, (struct range){entry.start, entry.start + entry.bytes},
					kind);
		}
	}
}

static void read_tag(struct boot_info *info, uint32_t type, struct range body)
{
	switch (type) {
	case TAG_COMMAND_LINE:
		read_text(info->options, sizeof(info->options), body, "the hypervisor's");
		break;
	case TAG_MODULE:
		read_module(info, body);
		break;
	case TAG_MEMORY_MAP:
		read_memory_map(&info->map, body);
		break;
	case TAG_EFI32_TABLE:
		info->is_uefi = true;
		break;
	case TAG_EFI64_TABLE:
		info->is_uefi = true;
		physical_take(&info->efi.system_table, &body, sizeof(phys_t));
		break;
	case TAG_EFI_MAP:
		physical_take(&info->efi.descriptor_bytes, &body, sizeof(uint32_t));
		physical_take(&info->efi.descriptor_version, &body, sizeof(uint32_t));
		info->efi.map = body;
		break;
	case TAG_SECURE_BOOT:
		info->has_secure_boot = true;
		break;
	case TAG_OLD_RSDP:
	case TAG_NEW_RSDP:
		if (type == TAG_NEW_RSDP || !info->rsdp[0])
			physical_read(info->rsdp, body.start,
				      min_u64(range_bytes(body), sizeof(info->rsdp)));
		break;
	default:
		break;
	}
}

static struct range all_tags(phys_t address)
{
	uint32_t total_bytes;

	physical_read(&total_bytes, address, sizeof(total_bytes));
	return (struct range){address + 8, address + max_u64(total_bytes, 8)};
}

/* Returns the tag's type. */
static uint32_t take_tag(struct range *tags, struct range *body)
{
	struct multiboot_tag tag;

	if (!physical_take(&tag, tags, sizeof(tag)) || tag.size < sizeof(tag))
		return TAG_END;
	*body = (struct range){tags->start, tags->start + tag.size - sizeof(tag)};
	range_take(tags, align_up(range_bytes(*body), 8));
	return tag.type;
}

struct screen multiboot_find_screen(phys_t address)
{
	struct screen screen = {.kind = SCREEN_TEXT};
	struct range tags = all_tags(address), body;

	for (uint32_t type; (type = take_tag(&tags, &body)) != TAG_END;) {
		if (type == TAG_EFI32_TABLE || type == TAG_EFI64_TABLE)
			screen.kind = SCREEN_NONE;
		/* A display that only the firmware can draw on has the address 0. */
		if (type == TAG_FRAME_BUFFER &&
		    physical_take(&screen.pixels, &body, sizeof(screen.pixels)) &&
		    screen.pixels.type == FRAME_BUFFER_RGB && screen.pixels.address)
			return (struct screen){SCREEN_PIXELS, screen.pixels};
	}
	return screen;
}

void multiboot_read(phys_t address, struct boot_info *info)
{
	struct range tags = all_tags(address), body;

	memset(info, 0, sizeof(*info));
	for (uint32_t type; (type = take_tag(&tags, &body)) != TAG_END;)
		read_tag(info, type, body);
	info->screen = multiboot_find_screen(address);
	if (!info->efi.system_table || !range_bytes(info->efi.map))
		info->efi = (struct efi_firmware){0};
	if (!info->kernel.end)
		panic("no dom0 kernel: add a \"module2\" line for it to the boot entry");
	if (!info->map.of[KIND_RAM].count)
		panic("the boot loader gave no memory map");
}
