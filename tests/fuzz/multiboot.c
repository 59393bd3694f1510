/* The input is what the boot loader hands over. From it, the host's RAM is divided. */
#include "boot/efi.h"
#include "boot/layout.h"
#include "boot/options.h"
#include "boot_memory.h"

#define INFORMATION 0x10000
#define KERNEL_BYTES (64 * MIB)
#define EFI_CONVENTIONAL 7

static const struct range image = {2 * MIB, 3 * MIB};

static void check_map(const struct memory_map *map)
{
	for (unsigned int kind = KIND_RAM; kind < KIND_COUNT; kind++) {
		for (size_t i = 0; i < map->of[kind].count; i++) {
			struct range range = map->of[kind].at[i];

			REQUIRE(range.start < range.end);
			REQUIRE(!i || map->of[kind].at[i - 1].end < range.start);
			for (unsigned int other = KIND_RAM; other < kind; other++)
				REQUIRE(!ranges_overlap(&map->of[other], range));
		}
	}
}

static void claim(struct ranges *unused, phys_t start, uint64_t bytes)
{
	REQUIRE(ranges_contain(unused, start, bytes));
	ranges_remove(unused, (struct range){start, start + bytes});
}

static void claim_hidden(struct ranges *unused, const struct layout *layout, struct range range)
{
	claim(unused, range.start, range_bytes(range));
	REQUIRE((range.start | range.end) % LARGE_PAGE_BYTES == 0);
	REQUIRE(ranges_contain(&layout->hidden, range.start, range_bytes(range)));
	REQUIRE(!ranges_overlap(&layout->dom0_map.of[KIND_RAM], range));
}

/* Each part is RAM, and is nothing else's. */
static void check_layout(const struct boot_info *info, const struct layout *layout)
{
	struct ranges unused = info->map.of[KIND_RAM];

	ranges_remove(&unused, image);
	ranges_remove(&unused, info->kernel);
	ranges_remove(&unused, info->initrd);
	ranges_remove(&unused, info->efi.map);
	claim(&unused, layout->trampoline, PAGE_BYTES);
	claim(&unused, layout->kernel, KERNEL_BYTES);
	claim(&unused, layout->handoff, HANDOFF_BYTES);
	claim_hidden(&unused, layout, layout->heap);
	REQUIRE(layout->pool_bytes < ranges_bytes(&layout->dom0_map.of[KIND_RAM]));
	check_map(&layout->dom0_map);
}

/* Linux may put itself anywhere that this map calls free. */
static void check_efi_map(const struct efi_firmware *efi, const struct layout *layout)
{
	const struct ranges *dom0_ram = &layout->dom0_map.of[KIND_RAM];
	struct range room = {layout->handoff + HANDOFF_EFI_MAP, layout->handoff + HANDOFF_BYTES};

	ranges_add(&boot_memory.writable, room);

	struct input map = {fake.memory + room.start, efi_write_map(efi, dom0_ram, room)};

	while (map.length) {
		struct input descriptor = input_take(&map, efi->descriptor_bytes);
		uint32_t type = input_u64(&descriptor);
		phys_t start = input_u64(&descriptor);

		input_take(&descriptor, sizeof(uint64_t));

		uint64_t pages = input_u64(&descriptor);

		REQUIRE(type != EFI_CONVENTIONAL ||
			ranges_contain(dom0_ram, start, pages * PAGE_BYTES));
	}
}

static void boot(struct input *input)
{
	static struct boot_info info;
	static struct layout layout;

	multiboot_read(boot_memory_place(input, INFORMATION).start, &info);
	REQUIRE(memchr(info.options, '\0', sizeof(info.options)));
	REQUIRE(memchr(info.kernel_options, '\0', sizeof(info.kernel_options)));
	check_map(&info.map);

	uint64_t dom0_bytes = options_parse(info.options).dom0_bytes;

	layout_plan(&info, (struct layout_wishes){image, KERNEL_BYTES, dom0_bytes}, &layout);
	check_layout(&info, &layout);
	check_efi_map(&info.efi, &layout);
}

FUZZ(input)
{
	boot_memory_run(ALCOVE_BACKEND_VMX, boot, input);
}
