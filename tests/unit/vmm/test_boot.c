#include <asm/bootparam.h>
#include <elf.h>
#include <errno.h>
#include <libfdt.h>

#include "fake_zone.h"
#include "vmm/boot/boot.h"
#include "vmm/cpu/page_walk.h"

#define LOAD_ADDRESS 0x1000000

struct kernel_file {
	Elf64_Ehdr header;
	Elf64_Phdr segment;
	char code[8];
};

static const struct kernel_file good = {
	.header = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64},
		   .e_type = ET_EXEC,
		   .e_machine = EM_X86_64,
		   .e_entry = LOAD_ADDRESS + 2,
		   .e_phoff = offsetof(struct kernel_file, segment),
		   .e_phentsize = sizeof(Elf64_Phdr),
		   .e_phnum = 1},
	.segment = {.p_type = PT_LOAD,
		    .p_offset = offsetof(struct kernel_file, code),
		    .p_paddr = LOAD_ADDRESS,
		    .p_filesz = 8,
		    .p_memsz = 3 << 20},
	.code = "..entry",
};

static struct alcove_vcpu_start start;

static int load(const struct kernel_file *kernel, uint32_t vcpus)
{
	struct boot boot = {&zone.machine.memory,
			    zone.machine.zone_fd,
			    fake_file(kernel, sizeof(*kernel)),
			    fake_file("#init", 5),
			    vcpus,
			    (1 << SLOT_COUNT) - 1};

	return boot_load(&boot, &start, &zone.error);
}

static const struct boot_params *parameters(void)
{
	return fake_at(start.rsi);
}

static const void *find_setup_data(uint32_t type)
{
	const struct setup_data *link = fake_at(parameters()->hdr.setup_data);

	for (; link->type != type; link = fake_at(link->next))
		assert_int_not_equal(link->next, 0);
	return link->data;
}

TEST(the_first_instruction_is_mapped_and_init_lies_beyond_the_kernel)
{
	char code[6];

	assert_int_equal(load(&good, 1), 0);
	assert_int_equal(page_walk_read(&zone.machine.memory, start.cr3, start.rip, code, 6), 6);
	assert_string_equal(code, "entry");
	assert_int_equal(start.gdt_limit, 31);
	assert_contains(fake_at(parameters()->hdr.cmd_line_ptr), "console=hvc0");

	const char *archive = fake_at(parameters()->hdr.ramdisk_image);

	assert_true(parameters()->hdr.ramdisk_image >= LOAD_ADDRESS + good.segment.p_memsz);
	assert_memory_equal(archive, "070701", 6);
	assert_memory_equal(archive + 54, "00000005", 8);
	assert_memory_equal(archive + 110,
			    "init\0\0#init\0\0\0"
			    "070701",
			    20);
	assert_string_equal(archive + parameters()->hdr.ramdisk_size - 14, "TRAILER!!!");
}

TEST(ram_is_reported_around_the_device_window)
{
	zone.machine.memory.bytes = 5ULL << 30;
	assert_int_equal(load(&good, 1), 0);
	const struct boot_params *map = parameters();

	assert_int_equal(map->e820_entries, 3);
	assert_int_equal(map->e820_table[1].addr + map->e820_table[1].size, 3ULL << 30);
	assert_int_equal(map->e820_table[2].addr, 4ULL << 30);
	assert_int_equal(map->e820_table[2].size, 2ULL << 30);
}

TEST(each_boot_has_its_own_seed)
{
	char first[32];

	load(&good, 1);
	memcpy(first, find_setup_data(SETUP_RNG_SEED), sizeof(first));
	load(&good, 1);
	assert_memory_not_equal(first, find_setup_data(SETUP_RNG_SEED), sizeof(first));
}

TEST(the_device_tree_holds_the_largest_machine)
{
	assert_int_equal(load(&good, ALCOVE_MAX_VCPUS), 0);
	const void *tree = find_setup_data(SETUP_DTB);
	int node = -1;

	assert_int_equal(fdt_check_full(tree, fdt_totalsize(tree)), 0);
	assert_true(fdt_path_offset(tree, "/cpus/cpu@3f") > 0);
	assert_true(fdt_path_offset(tree, "/cpus/cpu@40") < 0);
	for (uint32_t slot = 0; slot < SLOT_COUNT; slot++) {
		node = fdt_node_offset_by_compatible(tree, node, "virtio,mmio");
		uint32_t parent = fdt32_ld(fdt_getprop(tree, node, "interrupt-parent", NULL));

		assert_int_equal(fdt32_ld(fdt_getprop(tree, node, "reg", NULL)),
				 fake_register(slot, 0));
		assert_int_equal(fdt32_ld(fdt_getprop(tree, node, "interrupts", NULL)), slot);
		assert_int_equal(fdt_node_offset_by_phandle(tree, parent),
				 fdt_node_offset_by_compatible(tree, -1, "intel,ce4100-ioapic"));
	}
}

#define ASSERT_REFUSED(field, value, why)                                                          \
	do {                                                                                       \
		struct kernel_file kernel = good;                                                  \
		kernel.field = (value);                                                            \
		assert_int_equal(load(&kernel, 1), -1);                                            \
		assert_contains(zone.error.message, why);                                          \
	} while (0)

TEST(a_file_that_is_no_kernel_is_refused)
{
	ASSERT_REFUSED(header.e_ident[0], 'M', "not an ELF file");
	ASSERT_REFUSED(header.e_type, ET_DYN, "wrong kind");
	ASSERT_REFUSED(header.e_phnum, 1000, "wrong kind");
	ASSERT_REFUSED(header.e_phnum, 2, "cut short");
	ASSERT_REFUSED(header.e_entry, LOAD_ADDRESS + 8, "no entry point");
	ASSERT_REFUSED(segment.p_filesz, 9, "cut short");
	ASSERT_REFUSED(segment.p_offset, UINT64_MAX, "cut short");
	ASSERT_REFUSED(segment.p_paddr, 0x10000, "does not lie");
	ASSERT_REFUSED(segment.p_memsz, UINT64_MAX, "does not lie");
	ASSERT_REFUSED(segment.p_memsz, 7, "does not lie");
}

TEST(too_little_memory_and_a_dry_pool_are_told_apart)
{
	ASSERT_REFUSED(segment.p_memsz, FAKE_RAM_BYTES, "needs 81 MiB; raise --memory");
	zone.is_pool_dry = true;
	assert_int_equal(load(&good, 1), -1);
	assert_int_equal(zone.error.code, EFAULT);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		FAKE_TEST(the_first_instruction_is_mapped_and_init_lies_beyond_the_kernel),
		FAKE_TEST(ram_is_reported_around_the_device_window),
		FAKE_TEST(each_boot_has_its_own_seed),
		FAKE_TEST(the_device_tree_holds_the_largest_machine),
		FAKE_TEST(a_file_that_is_no_kernel_is_refused),
		FAKE_TEST(too_little_memory_and_a_dry_pool_are_told_apart),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
