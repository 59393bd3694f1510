/* What large servers hand over, and no emulator can. */
#include "base/cpu.h"
#include "boot/linux.h"
#include "dom0/memory.h"
#include "fake/fake.h"
#include "memory/heap.h"

#define INFORMATION 0x100000
#define KERNEL 0x200000
#define KERNEL_BYTES 0x3000
#define TIB (1024 * GIB)

static const struct range image = {2 * GIB - 5 * MIB, 2 * GIB - 5 * MIB + 0x44000};
static struct boot_info info;
static struct layout layout;
static phys_t cursor, open_tag;

static void emit(const void *data, size_t bytes)
{
	memcpy(fake.memory + cursor, data, bytes);
	cursor += bytes;
}

#define EMIT(type, ...) emit((type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__}))

static uint64_t read_number(phys_t address, size_t bytes)
{
	uint64_t number = 0;

	memcpy(&number, fake.memory + address, bytes);
	return number;
}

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
		page_table_root(dom0_memory_init(&layout.dom0_map.of[KIND_RAM], &layout.hidden));

	assert_false(fake_walk(root, window, &frame));
	assert_true(dom0_memory_fill(window) && fake_walk(root, window, &frame));
	assert_int_equal(frame, window);
	assert_false(dom0_memory_fill(layout.pool.at[0].start));
	assert_false(dom0_memory_fill(256 * TIB));
}

static void sparse_apic_ids_go_up_to_254(void **state)
{
	static const uint32_t ids[] = {32, 0, 1, 96, 97, 192, 254};

	*fake_cpuid(0xb, 0) = (struct cpuid){1, 2, 0x100, 0};
	for (size_t i = 0; i < COUNT_OF(ids); i++)
		cpu_add(ids[i], false);
	assert_true(cpu_count_for_dom0() == 5 && cpu_is_for_dom0(254) && !cpu_is_for_dom0(97));
	assert_int_equal(cpus[6].index, 6);
	FAKE_HALTS(cpu_add(255, false), "a CPU has APIC ID 255, and the limit is 254");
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
		cmocka_unit_test_setup(sparse_apic_ids_go_up_to_254, power_on),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
