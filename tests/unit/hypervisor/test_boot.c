/* What the boot loader and the firmware hand over, and what dom0 is handed. */
#include "base/log.h"
#include "boot/acpi.h"
#include "boot/linux.h"
#include "boot/options.h"
#include "boot/tsc_rate.h"
#include "fake/fake.h"
#include "tables.h"
#include "zone/pvclock.h"

#define INFORMATION 0x10000
#define KERNEL 0x4000 /* where UEFI's GRUB has been seen to put it */
#define KERNEL_BYTES 0x3000
#define TABLES 0x7f000000
#define HANDOFF 0x2000000

static const struct range image = {2 * GIB - 5 * MIB, 2 * GIB - 5 * MIB + 0x44000};
static struct boot_info info;
static struct layout layout;
static int power_on(void **state)
{
	fake_power_on(ALCOVE_BACKEND_SVM);
	memset(&info, 0, sizeof(info));
	return 0;
}

static void add_ram(phys_t start, phys_t end)
{
	memory_map_set(&info.map, (struct range){start, end}, KIND_RAM);
}

static void plan(uint64_t dom0_bytes)
{
	layout_plan(&info, (struct layout_wishes){image, 64 * MIB, dom0_bytes}, &layout);
}

static void options_are_read_or_refused(void **state)
{
	char good[] = "  dom0_mem=3G smt=on ", none[] = "";
	char bad[][24] = {"dom0_mem=512", "dom0_mem=0M", "dom0_mem=1GB", "dom0_mem=99999999999G"};
	char unknown[] = "smt=yes";
	struct options options = options_parse(good);

	assert_true(options.dom0_bytes == 3 * GIB && options.use_siblings);
	assert_false(options_parse(none).use_siblings);
	assert_true(options_shun_siblings("ro nosmt") &&
		    options_shun_siblings("mitigations=auto,nosmt ro") &&
		    options_shun_siblings("l1tf=full,force"));
	assert_false(options_shun_siblings("l1tf=flush nosmp"));
	for (volatile size_t i = 0; i < COUNT_OF(bad); i++)
		FAKE_HALTS(options_parse(bad[i]), "is not a size; write it like 768M");
	FAKE_HALTS(options_parse(unknown), "unknown option \"smt=yes\"");
}

static void a_panic_leaves_time_to_read_and_then_resets(void **state)
{
	const uint64_t before = fake.tsc;
	char halt[] = "panic=halt";

	log_halt_on_panic(options_parse(halt).halts_on_panic);
	FAKE_HALTS(panic("why"), "alcove: stopped: why");
	assert_false(fake.was_reset);
	log_halt_on_panic(false);
	FAKE_HALTS(panic("why"), "alcove: stopped: why");
	assert_true(fake.was_reset && fake.tsc - before > 10000000000);
}

static void a_long_unsorted_memory_map_is_merged(void **state)
{
	const unsigned pieces = 600;

	cursor = INFORMATION;
	EMIT(uint32_t, 0x10000, 0, 6, 16 + 24 * (pieces + 2), 24, 0);
	EMIT(uint64_t, 100 * MIB, MIB, 20); /* of no known kind, and inside RAM */
	for (uint64_t i = pieces; i > 0; i--)
		EMIT(uint64_t, (i * MIB), MIB, KIND_RAM);
	EMIT(uint64_t, 4 * GIB, GIB, KIND_RAM);
	FAKE_HALTS(multiboot_read(INFORMATION, &info), "no dom0 kernel");

	EMIT(uint32_t, 3, 16 + 6, KERNEL, KERNEL + KERNEL_BYTES);
	emit("quiet\0\0", 8);
	EMIT(uint32_t, 12, 16, 0, 0, 0, 8);
	multiboot_read(INFORMATION, &info);
	assert_int_equal(info.map.of[KIND_RAM].count, 3);
	assert_int_equal(ranges_bytes(&info.map.of[KIND_RAM]), 599 * MIB + GIB);
	assert_true(ranges_contain(&info.map.of[KIND_RESERVED], 100 * MIB, MIB));
	assert_string_equal(info.kernel_options, "quiet");
	assert_true(info.is_uefi && info.kernel.start == KERNEL);
}

static void ram_with_holes_is_divided_without_overlap(void **state)
{
	add_ram(0, 0x9f000);
	add_ram(MIB, 2 * GIB - 0x23000);
	add_ram(4 * GIB, 5 * GIB + 0x5000);
	add_ram(64 * GIB + 0x1000, 65 * GIB);
	add_ram(1024 * GIB, 1024 * GIB + 10 * MIB);
	info.kernel = (struct range){0x1000, 0x80000};
	info.initrd = (struct range){GIB + 0x1000, GIB + 40 * MIB};
	plan(512 * MIB);

	const struct ranges *dom0 = &layout.dom0_map.of[KIND_RAM];

	assert_in_range(ranges_bytes(dom0) - layout.pool_bytes, 560 * MIB, 572 * MIB);
	assert_int_equal(ranges_bytes(dom0) + ranges_bytes(&layout.hidden) + HANDOFF_BYTES,
			 ranges_bytes(&info.map.of[KIND_RAM]));
	assert_int_equal(ranges_bytes(&layout.hidden),
			 range_bytes(layout.heap) + range_bytes(image));
	assert_true(ranges_contain(&layout.dom0_map.of[KIND_RESERVED], layout.heap.start,
				   range_bytes(layout.heap)));
	assert_true(ranges_contain(dom0, info.initrd.start, range_bytes(info.initrd)));
	assert_true(ranges_contain(dom0, layout.kernel, 64 * MIB));
	assert_int_equal(layout.trampoline, 0x80000);
}

static void a_terabyte_fits_and_too_little_is_refused(void **state)
{
	add_ram(0, 2 * GIB);
	FAKE_HALTS(plan(2 * GIB), "leave too little of this host's 2048 MiB for zones");
	FAKE_HALTS(plan(64 * MIB), "dom0_mem must be at least 128M");
	add_ram(4 * GIB, 1026 * GIB);
	plan(0);
	assert_in_range(ranges_bytes(&layout.dom0_map.of[KIND_RAM]), 1007 * GIB, 1008 * GIB);
	assert_in_range(layout.pool_bytes, 975 * GIB, 976 * GIB);
}

static phys_t emit_table(const char *signature, uint32_t length)
{
	phys_t start = cursor;

	emit(signature, 4);
	EMIT(uint32_t, length, 0, 0, 0, 0, 0, 0, 0);
	return start;
}

static void emit_firmware_tables(void)
{
	cursor = TABLES;
	phys_t fadt = emit_table("FACP", 36), dmar = emit_table("DMAR", 36);
	phys_t madt = emit_table("APIC", 44 + 4 * 8 + 12 + 2 * 16);

	EMIT(uint32_t, 0xfee00000, 0);
	EMIT(uint32_t, 0x00000800, 1, 0x01010800, 1, 0x06020800, 2); /* 0; its sibling; hot-plug */
	EMIT(uint32_t, 0x0c01, 0xfec00000, 0);			     /* an IOAPIC */
	EMIT(uint32_t, 0x1009, 256, 1, 3);			     /* x2APIC 256 */
	EMIT(uint32_t, 0xff040800, 1, 0x1009, UINT32_MAX, 1, 5);     /* the two broadcast IDs */

	uint32_t rsdt = emit_table("RSDT", 36 + 3 * 4);

	EMIT(uint32_t, fadt, dmar, madt);
	memcpy(info.rsdp, "RSD PTR ", 8);
	memcpy(info.rsdp + 16, &rsdt, sizeof(rsdt));
}

static uint8_t sum_of(phys_t address, size_t bytes)
{
	uint8_t sum = 0;

	for (size_t i = 0; i < bytes; i++)
		sum += fake.memory[address + i];
	return sum;
}

static void dom0s_tables_have_a_mailbox_and_no_siblings(void **state)
{
	const phys_t xsdt = HANDOFF + HANDOFF_XSDT, madt = HANDOFF + HANDOFF_MADT;

	FAKE_HALTS(acpi_add_cpus(&info, false), "no ACPI tables");
	*fake_cpuid(0xb, 0) = (struct cpuid){1, 2, 0x100, 0};
	emit_firmware_tables();
	acpi_add_cpus(&info, false);
	assert_true(cpu_count == 3 && cpu_is_for_dom0(256) && !cpu_is_for_dom0(1));
	acpi_write_for_dom0(&info, HANDOFF, true);

	assert_int_equal(read_number(HANDOFF + HANDOFF_RSDP + 24, 8), xsdt);
	assert_int_equal(sum_of(HANDOFF + HANDOFF_RSDP, 20) | sum_of(HANDOFF + HANDOFF_RSDP, 36),
			 0);
	assert_true(read_number(xsdt + 4, 4) == 52 && sum_of(xsdt, 52) == 0);
	assert_true(read_number(xsdt + 36, 8) == TABLES && read_number(xsdt + 44, 8) == madt);
	assert_true(read_number(madt + 4, 4) == 96 && sum_of(madt, 96) == 0);
	assert_int_equal(read_number(madt + 80, 8), 0x1010);
	assert_int_equal(read_number(madt + 88, 8), HANDOFF + HANDOFF_MAILBOX);

	fake.memory[TABLES + 72 + 44 + 1] = 0;
	FAKE_HALTS(acpi_add_cpus(&info, false), "(MADT) is malformed");
}

static void dom0_gets_the_iommus_table_unless_that_is_off(void **state)
{
	static struct boot_info dom0s;

	emit_firmware_tables();
	for (unsigned vendor = 0; vendor < 2; vendor++) {
		memcpy(fake.memory + TABLES + 36, vendor ? "IVRS" : "DMAR", 4);
		for (unsigned is_off = 0; is_off < 2; is_off++) {
			acpi_write_for_dom0(&info, HANDOFF, is_off);
			memcpy(dom0s.rsdp, fake.memory + HANDOFF + HANDOFF_RSDP,
			       sizeof(dom0s.rsdp));
			assert_int_equal(acpi_has_iommu(&dom0s), !is_off);
		}
	}
}

static void the_mailbox_wakes_only_the_cpu_that_it_names(void **state)
{
	uint64_t entry = 0;

	assert_false(acpi_take_wakeup(HANDOFF, 0, &entry));
	cursor = HANDOFF + HANDOFF_MAILBOX;
	EMIT(uint32_t, 1, 258, 0x9a000, 0);
	assert_false(acpi_take_wakeup(HANDOFF, 2, &entry));
	assert_true(acpi_take_wakeup(HANDOFF, 258, &entry) && entry == 0x9a000);
	assert_false(acpi_take_wakeup(HANDOFF, 258, &entry));
}

static void a_bzimage_that_ends_in_its_setup_code_is_refused(void **state)
{
	fake.memory[KERNEL + 0x1f1] = 15; /* 16 sectors of set-up, and no paragraphs */
	memcpy(fake.memory + KERNEL + 0x202, "HdrS\x0f\x02", 6);
	fake.memory[KERNEL + 0x234] = fake.memory[KERNEL + 0x236] = 1;
	FAKE_HALTS(linux_measure((struct range){KERNEL, KERNEL + 0x1ff8}), "cut short");
}

static void a_bzimage_is_loaded_and_anything_else_refused(void **state)
{
	info.kernel = (struct range){KERNEL, KERNEL + KERNEL_BYTES};
	FAKE_HALTS(linux_measure(info.kernel), "not a bzImage");
	cursor = KERNEL + 0x1f1;
	EMIT(uint8_t, 7, 0, 0, 0, 2); /* 8 sectors of set-up, and 0x200 paragraphs */
	memcpy(fake.memory + KERNEL + 0x202, "HdrS\x0f\x02", 6);
	FAKE_HALTS(linux_measure(info.kernel), "relocatable 64-bit");
	fake.memory[KERNEL + 0x234] = fake.memory[KERNEL + 0x236] = fake.memory[KERNEL + 0x263] = 1;
	FAKE_HALTS(linux_measure((struct range){KERNEL, KERNEL + 0x2000}), "cut short");
	assert_int_equal(linux_measure(info.kernel), 16 * MIB);

	fake.memory[KERNEL + 0x1200] = 0xfa;
	strcpy(info.kernel_options, "quiet"); /* NOLINT: it fits */
	add_ram(0, 2 * GIB);
	plan(512 * MIB);

	struct alcove_vcpu_start start = linux_start_state(&layout, linux_load(&info, &layout));
	phys_t frame = 0;

	assert_int_equal(fake.memory[start.rip], 0xfa);
	assert_string_equal((char *)fake.memory + read_number(start.rsi + 0x228, 4), "quiet");
	assert_int_equal(read_number(start.rsi + 0x70, 8), layout.handoff + HANDOFF_RSDP);
	assert_int_equal(read_number(start.rsi + 0x2d0 + 16, 4), KIND_RAM);
	assert_true(fake_walk(start.cr3, 4 * GIB - 1, &frame) && frame == 4 * GIB - PAGE_BYTES);
}

/* The scale that KVM gives a TSC of 2,596,120 kHz. */
static void play_kvm_clock(uint32_t msr, uint64_t value)
{
	const struct pvclock_time time = {.version = 2, .multiplier = 3308758683, .shift = -1};

	if (msr == MSR_PVCLOCK_TIME && (value & PVCLOCK_ENABLED))
		memcpy(fake.memory + value - PVCLOCK_ENABLED, &time, sizeof(time));
}

static void the_tscs_rate_is_taken_from_an_outer_hypervisor(void **state)
{
	const uint32_t kvm = 0x40000100;

	assert_int_equal(tsc_rate_ask(HANDOFF), 0);
	fake_cpuid(kvm, 0)->eax = kvm + 1;
	memcpy(&fake_cpuid(kvm, 0)->ebx, "KVMK", 4);
	memcpy(&fake_cpuid(kvm, 0)->ecx, "VMKV", 4);
	fake_cpuid(kvm, 0)->edx = 'M';
	fake_cpuid(kvm + 1, 0)->eax = BIT(3);
	assert_int_equal(tsc_rate_ask(HANDOFF), 0);
	fake_msr(MSR_PVCLOCK_TIME);
	assert_int_equal(tsc_rate_ask(HANDOFF), 0);
	fake.on_msr_write = play_kvm_clock;
	assert_in_range(tsc_rate_ask(HANDOFF), 2596119, 2596120);
	/* Left on, the clock would write to dom0's command line. */
	assert_int_equal(*fake_msr(MSR_PVCLOCK_TIME), 0);
	fake_cpuid(kvm, 0)->eax = kvm + 0x10;
	fake_cpuid(kvm + 0x10, 0)->eax = 3000000;
	assert_int_equal(tsc_rate_ask(HANDOFF), 3000000);
	fake_cpuid(1, 0)->ecx &= ~BIT(31);
	assert_int_equal(tsc_rate_ask(HANDOFF), 0);
}

static void dom0_is_told_the_rate_ahead_of_its_own_options(void **state)
{
	char options[64] = "quiet";

	tsc_rate_tell(0, options, sizeof(options));
	assert_string_equal(options, "quiet");
	tsc_rate_tell(3000000, options, sizeof(options));
	assert_string_equal(options, "tsc=nowatchdog tsc_early_khz=0x002dc6c0 quiet");
	FAKE_HALTS(tsc_rate_tell(3000000, options, sizeof(options)), "no room");
}

static void dom0_is_told_to_confine_every_device(void **state)
{
	char options[256] = "iommu=pt -- single", bare[256] = "";

	options_preset_dom0(true, options, sizeof(options));
	assert_non_null(strstr(options, "pci=noats iommu=pt iommu.passthrough=0 iommu.strict=1 "
					"intel_iommu=on amd_iommu=force_isolation  -- single"));
	options_preset_dom0(false, bare, sizeof(bare));
	assert_null(strstr(bare, "iommu"));
}

static void dom0_leaves_microcode_and_split_locks_alone(void **state)
{
	char nested[256] = "", bare[256] = "";

	options_preset_dom0(false, nested, sizeof(nested));
	assert_string_equal(nested, "kernelcore=25% no_timer_check x2apic_phys ");
	fake_cpuid(1, 0)->ecx &= ~BIT(31);
	options_preset_dom0(false, bare, sizeof(bare));
	assert_string_equal(bare,
			    "kernelcore=25% dis_ucode_ldr split_lock_detect=off x2apic_phys ");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(options_are_read_or_refused, power_on),
		cmocka_unit_test_setup(a_panic_leaves_time_to_read_and_then_resets, power_on),
		cmocka_unit_test_setup(a_long_unsorted_memory_map_is_merged, power_on),
		cmocka_unit_test_setup(ram_with_holes_is_divided_without_overlap, power_on),
		cmocka_unit_test_setup(a_terabyte_fits_and_too_little_is_refused, power_on),
		cmocka_unit_test_setup(dom0s_tables_have_a_mailbox_and_no_siblings, power_on),
		cmocka_unit_test_setup(dom0_gets_the_iommus_table_unless_that_is_off, power_on),
		cmocka_unit_test_setup(the_mailbox_wakes_only_the_cpu_that_it_names, power_on),
		cmocka_unit_test_setup(a_bzimage_that_ends_in_its_setup_code_is_refused, power_on),
		cmocka_unit_test_setup(a_bzimage_is_loaded_and_anything_else_refused, power_on),
		cmocka_unit_test_setup(the_tscs_rate_is_taken_from_an_outer_hypervisor, power_on),
		cmocka_unit_test_setup(dom0_is_told_the_rate_ahead_of_its_own_options, power_on),
		cmocka_unit_test_setup(dom0_is_told_to_confine_every_device, power_on),
		cmocka_unit_test_setup(dom0_leaves_microcode_and_split_locks_alone, power_on),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
