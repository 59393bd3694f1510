#include <asm/bootparam.h>
#include <elf.h>
#include <errno.h>
#include <libfdt.h>

#include "fake_zone.h"
#include "vmm/boot/boot.h"
#include "vmm/cpu/fetch.h"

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

static int load_bytes(const void *kernel, size_t bytes, uint32_t vcpus)
{
	struct boot boot = {&zone.machine.memory,
			    zone.machine.zone_fd,
			    fake_file(kernel, bytes),
			    fake_file("#init", 5),
			    vcpus,
			    (1 << SLOT_COUNT) - 1};

	/* A zone's memory starts as zeros, and the boot tables lie in its first MiB. */
	memset(fake_at(0), 0, 1 << 20);
	int result = boot_load(&boot, &start, &zone.error);

	close(boot.kernel_fd);
	close(boot.init_fd);
	return result;
}

static int load(const struct kernel_file *kernel, uint32_t vcpus)
{
	return load_bytes(kernel, sizeof(*kernel), vcpus);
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
	assert_int_equal(fetch_linear(&zone.machine.memory, start.cr3, start.rip, code, 6), 6);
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

	assert_contains(fake_at(map->hdr.cmd_line_ptr),
			" dhash_entries=163840 ihash_entries=81920");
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

#define LINKED 0xffffffff81000000ULL
#define SITE(member) ((uint32_t)LINKED + offsetof(struct pointers, member))

struct pointers {
	uint64_t wide;
	uint32_t inverse, narrow;
};

struct movable_file {
	Elf64_Ehdr header;
	Elf64_Phdr segment;
	struct pointers pointers;
	Elf64_Shdr section;
	uint32_t table[6];
};

static struct movable_file movable(void)
{
	struct movable_file file = {good.header,
				    good.segment,
				    {LINKED, 0, (uint32_t)LINKED},
				    {0},
				    {0, SITE(wide), 0, SITE(inverse), 0, SITE(narrow)}};

	file.segment.p_filesz = sizeof(file.pointers);
	file.header.e_shoff = offsetof(struct movable_file, section);
	file.header.e_shentsize = sizeof(file.section);
	file.header.e_shnum = 1;
	return file;
}

TEST(each_boot_moves_the_kernel_within_its_window)
{
	const struct pointers *loaded = fake_at(LOAD_ADDRESS);
	struct movable_file file = movable();
	uint64_t lowest = UINT64_MAX, highest = 0;

	for (int i = 0; i < 200; i++) {
		assert_int_equal(load_bytes(&file, sizeof(file), 1), 0);
		uint64_t offset = loaded->wide - LINKED;

		assert_int_equal(offset % (2 << 20), 0);
		assert_in_range(offset, 1, (1 << 30) - LOAD_ADDRESS - file.segment.p_memsz);
		assert_int_equal(loaded->narrow, (uint32_t)loaded->wide);
		assert_int_equal(loaded->inverse, (uint32_t)-offset);
		assert_true(parameters()->hdr.loadflags & KASLR_FLAG);
		assert_true(fetch_is_lasting(loaded->wide + file.segment.p_memsz - 1));
		lowest = offset < lowest ? offset : lowest;
		highest = offset > highest ? offset : highest;
	}
	assert_true(highest - lowest > 1 << 29);
}

TEST(a_kernel_without_relocations_stays_where_it_was_linked)
{
	struct movable_file file = movable(), with_signature = file;

	memcpy(with_signature.table, "~Signature appended~", 20);
	assert_int_equal(load_bytes(&with_signature, sizeof(file), 1), 0);
	assert_memory_equal(fake_at(LOAD_ADDRESS), &file.pointers, sizeof(file.pointers));
	assert_int_equal(load_bytes(&file, offsetof(struct movable_file, table), 1), 0);
	assert_memory_equal(fake_at(LOAD_ADDRESS), &file.pointers, sizeof(file.pointers));
	assert_false(parameters()->hdr.loadflags & KASLR_FLAG);
}

TEST(a_relocation_outside_the_kernel_is_refused)
{
	static const uint32_t sites[] = {SITE(wide) - 1, SITE(inverse) + 1, 0x80010000,
					 LOAD_ADDRESS, UINT32_MAX};
	struct movable_file file = movable();

	for (size_t i = 0; i < sizeof(sites) / sizeof(*sites); i++) {
		file.table[1] = sites[i];
		assert_int_equal(load_bytes(&file, sizeof(file), 1), -1);
		assert_contains(zone.error.message, "relocation outside");
	}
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
		FAKE_TEST(each_boot_moves_the_kernel_within_its_window),
		FAKE_TEST(a_kernel_without_relocations_stays_where_it_was_linked),
		FAKE_TEST(a_relocation_outside_the_kernel_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
