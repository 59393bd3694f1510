#include "boot/layout.h"

#include "base/log.h"
#include "boot/efi.h"
#include "memory/page_table.h"

#include <alcove/memory_split.h>

#define MIN_DOM0_BYTES (128 * MIB)

static phys_t place_low(struct ranges *unused, struct range within, uint64_t bytes,
			uint64_t alignment, const char *what)
{
	struct range place = ranges_take_low(unused, within, bytes, alignment);

	if (!place.end)
		panic("no room for %s below %lu MiB", what, within.end / MIB);
	return place.start;
}

static void hide(struct layout *layout, struct range range)
{
	ranges_add(&layout->hidden, range);
	memory_map_set(&layout->dom0_map, range, KIND_RESERVED);
}

static void divide(struct layout *layout, struct ranges *unused, uint64_t dom0_bytes)
{
	uint64_t ram_bytes = ranges_bytes(&layout->dom0_map.of[KIND_RAM]);

	dom0_bytes = dom0_bytes ? dom0_bytes : alcove_default_dom0_bytes(ram_bytes);
	if (dom0_bytes < MIN_DOM0_BYTES)
		panic("dom0_mem must be at least %luM", MIN_DOM0_BYTES / MIB);

	layout->heap = ranges_take_high(unused, alcove_heap_bytes(ram_bytes, dom0_bytes),
					LARGE_PAGE_BYTES);
	layout->pool_bytes = alcove_pool_bytes(ram_bytes, dom0_bytes);
	if (!layout->heap.end || layout->pool_bytes < ALCOVE_MIN_POOL_BYTES)
		panic("dom0's %lu MiB leave too little of this host's %lu MiB for zones; lower dom0_mem=",
		      dom0_bytes / MIB, ram_bytes / MIB);
}

void layout_plan(const struct boot_info *info, struct layout_wishes wishes, struct layout *layout)
{
	const struct range real_mode = {PAGE_BYTES, MIB};
	const struct range boot_mapped = {16 * MIB, 4 * GIB};
	struct ranges unused = info->map.of[KIND_RAM];

	memset(layout, 0, sizeof(*layout));
	layout->dom0_map = info->map;
	if (unused.at[unused.count - 1].end > PAGE_TABLE_ADDRESS_LIMIT)
		panic("this host has RAM above 256 TiB, which four-level page tables cannot reach");
	ranges_remove(&unused, wishes.image);
	ranges_remove(&unused, info->kernel);
	ranges_remove(&unused, info->initrd);
	ranges_remove(&unused, info->efi.map);

	layout->trampoline = place_low(&unused, real_mode, PAGE_BYTES, PAGE_BYTES, "CPU start-up");
	efi_spare_firmware_memory(&info->efi, &unused);
	layout->kernel = place_low(&unused, boot_mapped, wishes.kernel_bytes, LARGE_PAGE_BYTES,
				   "dom0's kernel");
	layout->handoff =
		place_low(&unused, boot_mapped, HANDOFF_BYTES, PAGE_BYTES, "dom0's tables");
	divide(layout, &unused, wishes.dom0_bytes);

	hide(layout, wishes.image);
	hide(layout, layout->heap);
	memory_map_set(&layout->dom0_map,
		       (struct range){layout->handoff, layout->handoff + HANDOFF_BYTES},
		       KIND_ACPI_STORAGE);
}
