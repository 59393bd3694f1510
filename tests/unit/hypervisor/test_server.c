/* What large servers hand over, and no emulator can. */
#include "base/cpu.h"
#include "boot/font.h"
#include "boot/linux.h"
#include "dom0/memory.h"
#include "fake/fake.h"
#include "memory/heap.h"
#include "tables.h"

#define INFORMATION 0x100000
#define KERNEL 0x200000
#define KERNEL_BYTES 0x3000
#define TIB (1024 * GIB)

static const struct range image = {2 * GIB - 5 * MIB, 2 * GIB - 5 * MIB + 0x44000};
static struct boot_info info;
static struct layout layout;
static phys_t open_tag;

/* Also ends the tag before it. */
static void begin_tag(uint32_t type)
{
	uint32_t size = cursor - open_tag;

	memcpy(fake.memory + open_tag + 4, &size, sizeof(size));
	open_tag = cursor = align_up(cursor, 8);
	EMIT(uint32_t, type, 0);
}

/* Leaves the loader's memory map open, with the RAM below 2 GiB in it. */
static int power_on(void **state)
{
	fake_power_on(ALCOVE_BACKEND_SVM);
	cursor = KERNEL + 0x1f1;
	EMIT(uint8_t, 7, 0, 0, 0, 2);
	memcpy(fake.memory + KERNEL + 0x202, "HdrS\x0f\x02", 6);
	fake.memory[KERNEL + 0x234] = fake.memory[KERNEL + 0x236] = 1;

	cursor = INFORMATION;
	EMIT(uint32_t, MIB, 0);
	open_tag = cursor;
	EMIT(uint32_t, 3, 0, KERNEL, KERNEL + KERNEL_BYTES, 0);
	begin_tag(6);
	EMIT(uint32_t, 24, 0);
	EMIT(uint64_t, 0, 2 * GIB, KIND_RAM);
	return 0;
}

/* Returns the address of dom0's zero page. */
static phys_t boot(void)
{
	begin_tag(0);
	multiboot_read(INFORMATION, &info);
	layout_plan(&info, (struct layout_wishes){image, 64 * MIB, 0}, &layout);
	linux_load(&info, &layout);
	return layout.handoff + HANDOFF_BOOT_PARAMS;
}

static uint64_t bytes_in_e820(phys_t entries, uint64_t count)
{
	uint64_t bytes = 0;

	for (uint64_t i = 0; i < count; i++)
		bytes += read_number(entries + i * 20 + 8, 8);
	return bytes;
}

static void emit_holes(unsigned count)
{
	for (uint64_t i = 0; i < count; i++)
		EMIT(uint64_t, GIB + i * MIB, PAGE_BYTES, KIND_RESERVED + i % 3);
}

static void a_map_too_long_for_the_zero_page_reaches_dom0_whole(void **state)
{
	EMIT(uint64_t, 4 * GIB, TIB, KIND_RAM);
	emit_holes(240);

	phys_t params = boot(), more = read_number(params + 0x250, 8);

	assert_int_equal(fake.memory[params + 0x1e8], 128);
	assert_true(more && read_number(more, 8) == 0 && read_number(more + 8, 4) == 1);
	assert_int_equal(bytes_in_e820(params + 0x2d0, 128) +
				 bytes_in_e820(more + 16, read_number(more + 12, 4) / 20),
			 2 * GIB + TIB);
}

static void a_short_map_needs_no_second_part(void **state)
{
	assert_int_equal(read_number(boot() + 0x250, 8), 0);
}

static void a_map_past_the_limit_is_refused(void **state)
{
	emit_holes(MAX_RANGES);
	FAKE_HALTS(boot(), "more than 256 separate ranges");
}

static void a_pci_window_far_above_ram_is_mapped_on_first_touch(void **state)
{
	const phys_t window = 224 * TIB + 0x5000;
	phys_t frame = 0;

	EMIT(uint64_t, 4 * GIB, 8 * GIB, KIND_RAM);
	boot();
	heap_init(layout.heap);
	virt_choose();

	phys_t root =
		heap_address(dom0_memory_init(&layout.dom0_map.of[KIND_RAM], &layout.hidden)->root);

	assert_false(fake_walk(root, window, &frame));
	assert_true(dom0_memory_fill(window) && fake_walk(root, window, &frame));
	assert_int_equal(frame, window);
	assert_false(dom0_memory_fill(layout.heap.start));
	assert_false(dom0_memory_fill(256 * TIB));
}

static void apic_ids_may_be_sparse_and_wide(void **state)
{
	static const uint32_t ids[] = {32, 0, 1, 96, 97, 254, 256, 257, 0x10000};

	*fake_cpuid(0xb, 0) = (struct cpuid){1, 2, 0x100, 0};
	for (size_t i = 0; i < COUNT_OF(ids); i++)
		cpu_add(ids[i], false);
	assert_true(cpu_count_for_dom0() == 6 && cpu_is_for_dom0(256) && !cpu_is_for_dom0(257));
	assert_int_equal(cpus[8].index, 8);
	cpu_park_wide_ids();
	assert_true(cpu_count_for_dom0() == 4 && cpu_is_for_dom0(254) && !cpu_is_for_dom0(256));
}

static void a_host_may_have_1024_threads(void **state)
{
	for (uint32_t i = 0; i < 1024; i++)
		cpu_add(2 * i, true);
	cpu_add(0, true);
	assert_int_equal(cpu_count_for_dom0(), 1024);
	FAKE_HALTS(cpu_add(1, true), "more than 1024 threads");
}

#define EFI_TABLE (6 * GIB + 0x18)
#define EFI_STRIDE 48
#define EFI_BOOT_DATA 4
#define EFI_RUNTIME_DATA 6
#define EFI_FREE 7

static void begin_efi_map(void)
{
	begin_tag(12);
	EMIT(uint64_t, EFI_TABLE);
	begin_tag(17);
	EMIT(uint32_t, EFI_STRIDE, 1);
}

static void emit_efi(uint64_t type, phys_t start, uint64_t bytes)
{
	EMIT(uint64_t, type, start, 0, bytes / PAGE_BYTES, 0xf, 0);
}

/* The top of the RAM, which the heap would take, in pages of the boot services and free ones. */
static void emit_efi_crumbs(unsigned count)
{
	const phys_t first = 2 * GIB - count * PAGE_BYTES;

	begin_efi_map();
	emit_efi(EFI_FREE, 0, first);
	for (uint64_t i = 0; i < count; i++)
		emit_efi(i % 2 ? EFI_FREE : EFI_BOOT_DATA, first + i * PAGE_BYTES, PAGE_BYTES);
}

static void the_uefi_map_offers_dom0_only_its_own_ram(void **state)
{
	uint64_t bytes[EFI_FREE + 1] = {0};

	EMIT(uint64_t, 8 * GIB, TIB, KIND_RAM);
	emit_efi_crumbs(900);
	emit_efi(EFI_RUNTIME_DATA, 6 * GIB, MIB);
	emit_efi(EFI_FREE, 8 * GIB, TIB);

	phys_t efi = boot() + 0x1c0, map = read_number(efi + 16, 4);

	assert_memory_equal(fake.memory + efi, "EL64", 4);
	assert_int_equal(read_number(efi + 4, 4) | read_number(efi + 24, 4) << 32, EFI_TABLE);
	assert_int_equal(read_number(efi + 8, 4), EFI_STRIDE);
	for (phys_t at = map; at < map + read_number(efi + 20, 4); at += EFI_STRIDE) {
		uint64_t type = read_number(at, 4), size = read_number(at + 24, 8) * PAGE_BYTES;

		bytes[type] += size;
		if (type == EFI_FREE || type == EFI_BOOT_DATA)
			assert_true(ranges_contain(&layout.dom0_map.of[KIND_RAM],
						   read_number(at + 8, 8), size));
	}
	assert_int_equal(bytes[EFI_FREE] + bytes[EFI_BOOT_DATA],
			 ranges_bytes(&layout.dom0_map.of[KIND_RAM]));
	assert_int_equal(bytes[0], ranges_bytes(&layout.hidden) + HANDOFF_BYTES);
	assert_int_equal(bytes[EFI_RUNTIME_DATA], MIB);
}

static void the_boot_services_memory_stays_with_dom0(void **state)
{
	emit_efi_crumbs(900);
	boot();
	assert_false(ranges_overlap(&layout.hidden,
				    (struct range){2 * GIB - 900 * PAGE_BYTES, 2 * GIB}));
	assert_true(layout.pool_bytes > GIB);
}

static void a_uefi_map_past_the_limit_is_refused(void **state)
{
	emit_efi_crumbs(2100);
	FAKE_HALTS(boot(), "UEFI memory map has more than 2048 entries");
}

static void without_a_map_dom0_hears_nothing_of_uefi(void **state)
{
	begin_tag(12);
	EMIT(uint64_t, EFI_TABLE);

	phys_t params = boot();

	assert_int_equal(read_number(params + 0x1c0, 8), 0);
	assert_int_equal(fake.memory[params + 0xf], 0);
}

#define PIXELS (5 * GIB)
#define LINE_BYTES 256ULL

/* Three cells by two, and some pixels to spare. */
static phys_t boot_with_frame_buffer(uint8_t pixel_bits)
{
	begin_tag(8);
	EMIT(uint64_t, PIXELS);
	EMIT(uint32_t, LINE_BYTES, 40, 45);
	EMIT(uint8_t, pixel_bits, 1, 0, 0, 16, 8, 8, 8, 0, 8);
	begin_efi_map();
	return boot();
}

static void assert_cell_shows(uint64_t cell, char character, uint64_t pixel_bytes)
{
	phys_t corner = PIXELS + cell / 3 * 20 * LINE_BYTES + cell % 3 * 12 * pixel_bytes;

	for (uint64_t y = 0; y < 20; y++)
		for (uint64_t x = 0; x < 12 * pixel_bytes; x++)
			assert_int_equal(fake.memory[corner + y * LINE_BYTES + x],
					 font_has_dot(character, x / pixel_bytes / 2, y / 2) *
						 0xff);
}

static void messages_are_drawn_within_the_frame_buffer(void **state)
{
	assert_true(font_has_dot('L', 0, 0) && font_has_dot('L', 4, 6) && !font_has_dot('L', 4, 0));
	for (uint8_t bits = 16; bits <= 32; bits += 8) {
		power_on(state);
		boot_with_frame_buffer(bits);
		screen_start(multiboot_find_screen(INFORMATION));
		screen_write("old\nLg\xff\nA\n", 10);
		for (uint64_t cell = 0; cell < 6; cell++)
			assert_cell_shows(cell, "A  Lg "[cell], bits / 8);
		for (phys_t at = 40 * LINE_BYTES; at < 80 * LINE_BYTES; at++)
			assert_int_equal(fake.memory[PIXELS + at], 0);
	}
}

static void dom0_is_handed_the_frame_buffer(void **state)
{
	phys_t screen = boot_with_frame_buffer(32);

	assert_int_equal(fake.memory[screen + 0xf], 0x70);
	assert_memory_equal(fake.memory + screen + 0x12, ((uint16_t[]){40, 45, 32}), 6);
	assert_int_equal(read_number(screen + 0x18, 4) | read_number(screen + 0x3a, 4) << 32,
			 PIXELS);
	assert_int_equal(read_number(screen + 0x24, 2), LINE_BYTES);
	assert_memory_equal(fake.memory + screen + 0x26, ((uint8_t[]){8, 16, 8, 8, 8, 0}), 6);
}

static void a_frame_buffer_at_address_0_is_no_screen(void **state)
{
	begin_tag(8);
	EMIT(uint64_t, 0);
	EMIT(uint32_t, LINE_BYTES, 40, 45);
	EMIT(uint8_t, 32, 1, 0, 0, 16, 8, 8, 8, 0, 8);
	begin_efi_map();
	boot();
	assert_int_not_equal(multiboot_find_screen(INFORMATION).kind, SCREEN_PIXELS);
}

static void a_bios_has_a_text_screen(void **state)
{
	assert_int_equal(fake.memory[boot() + 7], 80);
	screen_start(multiboot_find_screen(INFORMATION));
	screen_write("a\nb", 3);
	assert_int_equal(read_number(0xb8000 + 160, 2), 0x700 | 'b');
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(a_map_too_long_for_the_zero_page_reaches_dom0_whole,
				       power_on),
		cmocka_unit_test_setup(a_short_map_needs_no_second_part, power_on),
		cmocka_unit_test_setup(a_map_past_the_limit_is_refused, power_on),
		cmocka_unit_test_setup(a_pci_window_far_above_ram_is_mapped_on_first_touch,
				       power_on),
		cmocka_unit_test_setup(apic_ids_may_be_sparse_and_wide, power_on),
		cmocka_unit_test_setup(a_host_may_have_1024_threads, power_on),
		cmocka_unit_test_setup(the_uefi_map_offers_dom0_only_its_own_ram, power_on),
		cmocka_unit_test_setup(the_boot_services_memory_stays_with_dom0, power_on),
		cmocka_unit_test_setup(a_uefi_map_past_the_limit_is_refused, power_on),
		cmocka_unit_test_setup(without_a_map_dom0_hears_nothing_of_uefi, power_on),
		cmocka_unit_test_setup(messages_are_drawn_within_the_frame_buffer, power_on),
		cmocka_unit_test_setup(dom0_is_handed_the_frame_buffer, power_on),
		cmocka_unit_test_setup(a_frame_buffer_at_address_0_is_no_screen, power_on),
		cmocka_unit_test_setup(a_bios_has_a_text_screen, power_on),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
