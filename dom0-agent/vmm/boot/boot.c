/* Follows Linux's Documentation/arch/x86/boot.rst, "64-bit Boot Protocol". */
#include "vmm/boot/boot.h"

#include <alcove/driver.h>
#include <asm/bootparam.h>
#include <asm/e820.h>
#include <errno.h>
#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "vmm/boot/device_tree.h"
#include "vmm/boot/kernel.h"

#define TABLES_ADDRESS 0x10000
#define ADDRESS_OF(member) (TABLES_ADDRESS + offsetof(struct boot_tables, member))
#define LOW_RAM_END 0x9f000
#define TABLE_ENTRIES 512
#define ENTRY_TABLE 0x03 /* present, writable */
#define ENTRY_LARGE_PAGE 0x83
#define GDT_ENTRIES 4
#define DESCRIPTOR_CODE 0x00af9b000000ffffULL
#define DESCRIPTOR_DATA 0x00cf93000000ffffULL
#define PROTOCOL_VERSION 0x020f
#define LOADER_UNREGISTERED 0xff
#define SEED_BYTES 32
#define DEVICE_TREE_BYTES 8192
#define SIZED_OPTIONS_BYTES 80
/* Linux would have one for each 8 KiB and 16 KiB, and a start touches nearly every page of both. */
#define RAM_BYTES_PER_DENTRY_BUCKET 32768
#define RAM_BYTES_PER_INODE_BUCKET 65536

#define HEADER_BYTES 110
#define ALIGNMENT 4
#define INIT_NAME "init"
#define TRAILER_NAME "TRAILER!!!"

static size_t entry_bytes(const char *name)
{
	return roundup(HEADER_BYTES + strlen(name) + 1, ALIGNMENT);
}

static void write_entry(char *entry, const char *name, unsigned int mode, size_t size)
{
	/* Inode, mode, uid, gid, links, time, size, four device numbers, name size, checksum. */
	(void)snprintf(entry, entry_bytes(name), "070701%08x%08x%016x%08x%08x%08x%032x%08x%08x%s",
		       1, mode, 0, 1, 0, (unsigned int)size, 0, (unsigned int)strlen(name) + 1, 0,
		       name);
}

static size_t initramfs_bytes(size_t init_bytes)
{
	return entry_bytes(INIT_NAME) + roundup(init_bytes, ALIGNMENT) + entry_bytes(TRAILER_NAME);
}

/* Writes the archive around the file, into zeroed memory. Returns the file's offset in it. */
static size_t initramfs_frame(char *archive, size_t init_bytes)
{
	write_entry(archive, INIT_NAME, S_IFREG | S_IRWXU, init_bytes);
	write_entry(archive + initramfs_bytes(init_bytes) - entry_bytes(TRAILER_NAME), TRAILER_NAME,
		    0, 0);
	return entry_bytes(INIT_NAME);
}

static const char command_line[] =
	/* Only errors, from the very first: each byte on the serial port costs two exits. */
	"quiet console=hvc0 earlyprintk=serial 8250.nr_uarts=0 "
	/* A triple fault is how the VMM learns of a panic. */
	"oops=panic panic=-1 reboot=t "
	/* With one CPU, Linux would patch out 8,000 lock prefixes, flushing the TLB for each. */
	"noreplace-smp "
	/* The clock's watchdog would wake an idle zone twice a second. */
	"tsc=reliable "
	/* Unlike the bare TSC, it can be given another rate when a snapshot is restored. */
	"clocksource=kvm-clock "
	/* Mounts and cgroups wait for grace periods, which otherwise last several ticks. */
	"rcupdate.rcu_expedited=1 "
	/* Devices reach all of RAM, and a zone above 3 GiB would spend 64 MiB on bounce buffers. */
	"swiotlb=noforce "
	/* Otherwise each frame that is sent costs an interrupt. */
	"virtio_net.napi_tx=0 "
	/* The VMM serves requests at once, so a deep queue would only take memory. */
	"virtio_blk.queue_depth=32 rootfstype=ramfs";

/* A struct setup_data without its flexible member. */
struct setup_header_link {
	uint64_t next;
	uint32_t type;
	uint32_t length;
};

/* As it lies in the zone's RAM; the first four members are a page each. */
struct boot_tables {
	uint64_t pml4[TABLE_ENTRIES];
	uint64_t pdpt[TABLE_ENTRIES];
	uint64_t directory[TABLE_ENTRIES];
	struct boot_params parameters;
	uint64_t gdt[GDT_ENTRIES];
	struct setup_header_link seed_link;
	uint8_t seed[SEED_BYTES];
	struct setup_header_link tree_link;
	uint8_t tree[DEVICE_TREE_BYTES];
	char command_line[sizeof(command_line) + SIZED_OPTIONS_BYTES];
};

static int populate(const struct boot *boot, uint64_t address, uint64_t bytes, struct error *error)
{
	uint64_t start = address - address % ALCOVE_PAGE_BYTES;
	struct alcove_memory_range range = {start,
					    roundup(address + bytes - start, ALCOVE_PAGE_BYTES)};

	if (!bytes || ioctl(boot->zone_fd, ALCOVE_IOCTL_POPULATE, &range) == 0)
		return 0;
	if (errno == ENOMEM)
		errno = EFAULT;
	return error_from_errno(error, "cannot fill the zone's memory");
}

static int read_into(void *to, int fd, uint64_t offset, uint64_t bytes, struct error *error)
{
	for (uint64_t done = 0; done < bytes;) {
		ssize_t got = pread(fd, (char *)to + done, bytes - done, (off_t)(offset + done));

		if (got < 0)
			return error_from_errno(error, "cannot load the kernel and init");
		if (got == 0)
			return error_set(error, EIO,
					 "the kernel or init changed while it was loaded");
		done += (uint64_t)got;
	}
	return 0;
}

/* Fresh memory is zero, so what a segment has beyond the file's bytes needs no work. */
static int load_kernel(const struct boot *boot, const struct kernel *kernel, struct error *error)
{
	for (size_t i = 0; i < kernel->segment_count; i++) {
		const Elf64_Phdr *segment = &kernel->segments[i];
		void *to = guest_memory_at(boot->memory, segment->p_paddr, segment->p_filesz);

		if (populate(boot, segment->p_paddr, segment->p_filesz, error) < 0 ||
		    read_into(to, kernel->fd, segment->p_offset, segment->p_filesz, error) < 0)
			return -1;
	}
	return 0;
}

static int load_init(const struct boot *boot, uint64_t address, size_t init_bytes,
		     struct error *error)
{
	char *archive = guest_memory_at(boot->memory, address, initramfs_bytes(init_bytes));

	if (populate(boot, address, initramfs_bytes(init_bytes), error) < 0)
		return -1;
	return read_into(archive + initramfs_frame(archive, init_bytes), boot->init_fd, 0,
			 init_bytes, error);
}

static void map_first_gigabyte(struct boot_tables *tables)
{
	tables->pml4[0] = ADDRESS_OF(pdpt) | ENTRY_TABLE;
	tables->pdpt[0] = ADDRESS_OF(directory) | ENTRY_TABLE;
	for (uint64_t i = 0; i < TABLE_ENTRIES; i++)
		tables->directory[i] = i * ALCOVE_LARGE_PAGE_BYTES | ENTRY_LARGE_PAGE;
	tables->gdt[2] = DESCRIPTOR_CODE;
	tables->gdt[3] = DESCRIPTOR_DATA;
}

static void add_ram(struct boot_params *parameters, uint64_t start, uint64_t end)
{
	if (end > start)
		parameters->e820_table[parameters->e820_entries++] =
			(struct boot_e820_entry){start, end - start, E820_RAM};
}

static void write_parameters(struct boot_params *parameters, const struct guest_memory *memory,
			     uint64_t initramfs, size_t initramfs_length)
{
	parameters->hdr = (struct setup_header){
		.version = PROTOCOL_VERSION,
		.type_of_loader = LOADER_UNREGISTERED,
		.ramdisk_image = (uint32_t)initramfs,
		.ramdisk_size = (uint32_t)initramfs_length,
		.cmd_line_ptr = ADDRESS_OF(command_line),
		.setup_data = ADDRESS_OF(seed_link),
	};
	add_ram(parameters, 0, LOW_RAM_END);
	add_ram(parameters, KERNEL_LOWEST_ADDRESS, guest_memory_low_end(memory));
	add_ram(parameters, ALCOVE_DEVICE_WINDOW_END, guest_memory_end(memory));
}

static int write_setup_data(const struct boot *boot, struct boot_tables *tables,
			    struct error *error)
{
	int tree_bytes = device_tree_build(tables->tree, sizeof(tables->tree), boot->vcpus,
					   boot->plugged_slots, error);

	if (tree_bytes < 0)
		return -1;
	if (getrandom(tables->seed, SEED_BYTES, 0) != SEED_BYTES)
		return error_from_errno(error, "cannot get a random seed");
	tables->seed_link =
		(struct setup_header_link){ADDRESS_OF(tree_link), SETUP_RNG_SEED, SEED_BYTES};
	tables->tree_link = (struct setup_header_link){0, SETUP_DTB, (uint32_t)tree_bytes};
	return 0;
}

static int write_tables(const struct boot *boot, uint64_t initramfs, size_t initramfs_length,
			bool is_randomised, struct error *error)
{
	struct boot_tables *tables = guest_memory_at(boot->memory, TABLES_ADDRESS, sizeof(*tables));

	map_first_gigabyte(tables);
	write_parameters(&tables->parameters, boot->memory, initramfs, initramfs_length);
	/* Linux then moves its other regions itself. */
	if (is_randomised)
		tables->parameters.hdr.loadflags |= KASLR_FLAG;
	(void)snprintf(tables->command_line, sizeof(tables->command_line),
		       "%s dhash_entries=%" PRIu64 " ihash_entries=%" PRIu64, command_line,
		       boot->memory->bytes / RAM_BYTES_PER_DENTRY_BUCKET,
		       boot->memory->bytes / RAM_BYTES_PER_INODE_BUCKET);
	return write_setup_data(boot, tables, error);
}

int boot_load(const struct boot *boot, struct alcove_vcpu_start *start, struct error *error)
{
	struct kernel kernel;
	off_t init_bytes = lseek(boot->init_fd, 0, SEEK_END);

	if (init_bytes < 0)
		return error_from_errno(error, "cannot measure alcove-init");
	if (kernel_inspect(&kernel, boot->kernel_fd, error) < 0)
		return -1;
	uint64_t initramfs = roundup(kernel.end, ALCOVE_LARGE_PAGE_BYTES);
	uint64_t end = initramfs + initramfs_bytes((size_t)init_bytes);

	if (end > guest_memory_low_end(boot->memory))
		return error_set(error, ENOMEM,
				 "too little memory: the kernel alone needs %" PRIu64
				 " MiB; raise --memory",
				 howmany(end, 1 << 20));
	*start = (struct alcove_vcpu_start){.gdt_base = ADDRESS_OF(gdt),
					    .gdt_limit = GDT_ENTRIES * sizeof(uint64_t) - 1,
					    .cr3 = ADDRESS_OF(pml4),
					    .rip = kernel.entry,
					    .rsp = TABLES_ADDRESS,
					    .rsi = ADDRESS_OF(parameters)};
	if (load_kernel(boot, &kernel, error) < 0 ||
	    load_init(boot, initramfs, (size_t)init_bytes, error) < 0)
		return -1;
	int moved = kernel_randomise(&kernel, boot->memory, error);

	return moved < 0 ? -1 : write_tables(boot, initramfs, end - initramfs, moved, error);
}
