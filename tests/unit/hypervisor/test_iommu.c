/* Firmware tables and units that QEMU does not have. tests/system/test_walls.py has the real thing.
 */
#include "fake/fake.h"
#include "iommu/iommu.h"
#include "memory/heap.h"

#define TABLE 0x7f000000
#define RSDT 0x7f001000
#define UNIT 0xfed90000
#define RAM_END (GIB + 0x3000)
#define HEAP (GIB + 2 * MIB)
#define RESERVED (HEAP - 0x2000) /* the firmware's region runs on into the heap */

#define THREE_LEVELS BIT(9)
#define FOUR_LEVELS BIT(10)
#define LARGE_PAGES BIT(34)

static struct boot_info info;
static struct layout layout;

static uint64_t *word(phys_t address)
{
	return (uint64_t *)(fake.memory + address);
}

static int power_on(void **state)
{
	const uint32_t rsdt[10] = {[1] = sizeof(rsdt), [9] = TABLE}, address = RSDT;

	fake_power_on(ALCOVE_BACKEND_VMX);
	memset(&layout, 0, sizeof(layout));
	memory_map_set(&layout.dom0_map, (struct range){MIB, RAM_END}, KIND_RAM);
	layout_hide(&layout, (struct range){HEAP, HEAP + 16 * MIB});
	heap_init(layout.hidden.at[0]);
	memcpy(word(RSDT), rsdt, sizeof(rsdt));
	memcpy(info.rsdp + 16, &address, sizeof(address));
	return 0;
}

static void write_table(const char *signature, const uint64_t *entries, size_t bytes)
{
	*word(TABLE) = (48 + bytes) << 32;
	memcpy(word(TABLE), signature, 4);
	memcpy(word(TABLE + 48), entries, bytes);
}

static void be_a_vtd_unit(phys_t address)
{
	if (address == UNIT + 0x18)
		*word(address) = *word(address) << 32;
	if (address == UNIT + 0x88 && *word(address))
		*word(*word(*word(UNIT + 0x90) + 40)) = 1;
}

static void add_vtd(uint64_t capabilities, uint64_t extended_capabilities)
{
	const uint64_t entries[] = {16 << 16, UNIT, 1 | 24 << 16, RESERVED, HEAP + MIB - 1};

	write_table("DMAR", entries, sizeof(entries));
	*word(UNIT + 0x08) = capabilities;
	*word(UNIT + 0x10) = extended_capabilities;
	fake.on_device_write = be_a_vtd_unit;
}

/* The size of the page through which a device reaches an address, or 0. */
static uint64_t reach(uint64_t entry, unsigned levels, phys_t address, bool is_amd)
{
	for (unsigned level = levels; level; level--) {
		unsigned shift = 3 + 9 * level;

		if (is_amd)
			assert_int_equal(entry >> 9 & 7, level);
		entry = word(entry & PTE_ADDRESS)[address >> shift & 511];
		if (!(entry & 1))
			return 0;
		if (is_amd ? !(entry >> 9 & 7) : level == 1 || (entry & PTE_LARGE)) {
			assert_int_equal(entry & PTE_ADDRESS, align_down(address, BIT(shift)));
			return BIT(shift);
		}
	}
	return 0;
}

static void expect_confined(uint64_t top, unsigned levels, uint64_t page_bytes, bool is_amd)
{
	assert_true(iommu_is_on && ranges_contain(&layout.hidden, UNIT, PAGE_BYTES));
	assert_int_equal(reach(top, levels, 4 * MIB, is_amd), page_bytes);
	assert_int_equal(reach(top, levels, RAM_END - 1, is_amd), PAGE_BYTES);
	assert_int_equal(reach(top, levels, RESERVED, is_amd), PAGE_BYTES);
	assert_false(reach(top, levels, RAM_END, is_amd) || reach(top, levels, HEAP, is_amd) ||
		     reach(top, levels, UNIT, is_amd));
}

static void vtd_fits_its_table_to_the_unit(void **state)
{
	for (unsigned levels = 3; levels <= 4; levels++) {
		power_on(state);
		add_vtd(levels == 3 ? THREE_LEVELS : FOUR_LEVELS | LARGE_PAGES, BIT(1));
		iommu_enable(&info, &layout);

		const uint64_t *last_device =
			word((word(*word(UNIT + 0x20))[510] & PTE_ADDRESS) + 4080);

		assert_true(*word(UNIT + 0x18) & BIT(63));
		assert_int_equal(last_device[1] & 7, levels - 2);
		expect_confined(last_device[0], levels, levels == 3 ? PAGE_BYTES : 2 * MIB, false);
	}
}

static void what_cannot_be_used_is_named_and_left_alone(void **state)
{
	add_vtd(FOUR_LEVELS, 0);
	fake.on_device_write = NULL;
	iommu_enable(&info, &layout);
	assert_non_null(strstr(fake.console, "VT-d is off: a unit lacks queued invalidation"));
	for (uint64_t length = 0; length <= 48; length += 48) {
		*word(TABLE + 48) = length << 16;
		fake.console[0] = '\0';
		iommu_enable(&info, &layout);
		assert_non_null(strstr(fake.console, "DMAR table is malformed"));
	}
	assert_false(iommu_is_on || ranges_contain(&layout.hidden, UNIT, 1));
}

static void be_an_amd_unit(phys_t address)
{
	if (address == UNIT + 0x2008 && *word(address))
		*word(*word(*word(UNIT + 0x08) & PTE_ADDRESS) & (BIT(52) - 8)) = 1;
}

static void amdvi_takes_a_unit_that_is_listed_twice(void **state)
{
	const uint64_t entries[] = {0x10 | 0x08 << 8 | 16 << 16,
				    UNIT,
				    0x11 | 16 << 16,
				    UNIT,
				    0x20 | 32 << 16,
				    0,
				    RESERVED,
				    MIB};

	write_table("IVRS", entries, sizeof(entries));
	fake.on_device_write = be_an_amd_unit;
	iommu_enable(&info, &layout);
	assert_int_equal(*word(UNIT + 0x18), BIT(0) | BIT(10) | BIT(11) | BIT(12));
	expect_confined(word(*word(UNIT) & PTE_ADDRESS)[0xffffUL * 4], 4, 2 * MIB, true);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(vtd_fits_its_table_to_the_unit),
		cmocka_unit_test_setup(what_cannot_be_used_is_named_and_left_alone, power_on),
		cmocka_unit_test_setup(amdvi_takes_a_unit_that_is_listed_twice, power_on),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
