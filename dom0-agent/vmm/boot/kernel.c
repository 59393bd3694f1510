#include "vmm/boot/kernel.h"

#include <alcove/hypercall.h>
#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/scope.h"
#include "base/units.h"

/* A distribution's kernel has about 1 MiB. */
#define MAX_TABLE_BYTES (16 * MIB)

static int refuse(struct error *error, const char *why)
{
	return error_set(error, ENOEXEC,
			 "the kernel %s; it must be an uncompressed x86-64 ELF vmlinux", why);
}

static bool is_x86_64_executable(const Elf64_Ehdr *header)
{
	return header->e_ident[EI_CLASS] == ELFCLASS64 && header->e_machine == EM_X86_64 &&
	       header->e_type == ET_EXEC && header->e_phentsize == sizeof(Elf64_Phdr) &&
	       header->e_phnum <= KERNEL_MAX_SEGMENTS && header->e_phoff <= INT32_MAX;
}

static int add_segment(struct kernel *kernel, const Elf64_Phdr *segment, uint64_t file_bytes,
		       struct error *error)
{
	if (segment->p_offset > file_bytes || segment->p_filesz > file_bytes - segment->p_offset)
		return refuse(error, "is cut short");
	if (segment->p_filesz > segment->p_memsz || segment->p_paddr < KERNEL_LOWEST_ADDRESS ||
	    segment->p_paddr > KERNEL_HIGHEST_ADDRESS ||
	    segment->p_memsz > KERNEL_HIGHEST_ADDRESS - segment->p_paddr)
		return refuse(error, "does not lie between 1 MiB and 512 MiB");
	kernel->segments[kernel->segment_count++] = *segment;
	kernel->end = MAX(kernel->end, segment->p_paddr + segment->p_memsz);
	return 0;
}

bool kernel_holds(const struct kernel *kernel, uint64_t address, size_t bytes)
{
	for (size_t i = 0; i < kernel->segment_count; i++) {
		const Elf64_Phdr *segment = &kernel->segments[i];

		if (bytes <= segment->p_filesz &&
		    address - segment->p_paddr <= segment->p_filesz - bytes)
			return true;
	}
	return false;
}

/* Linkers and strip put the section headers last. */
static void find_trailer(struct kernel *kernel, const Elf64_Ehdr *header, uint64_t file_bytes)
{
	uint64_t end =
		MIN(header->e_shoff, file_bytes) + (uint64_t)header->e_shnum * header->e_shentsize;

	for (size_t i = 0; i < kernel->segment_count; i++)
		end = MAX(end, kernel->segments[i].p_offset + kernel->segments[i].p_filesz);
	kernel->trailer_offset = MIN(end, file_bytes);
	kernel->trailer_bytes = file_bytes - kernel->trailer_offset;
}

int kernel_inspect(struct kernel *kernel, int fd, struct error *error)
{
	Elf64_Phdr segments[KERNEL_MAX_SEGMENTS];
	Elf64_Ehdr header;
	off_t file_bytes = lseek(fd, 0, SEEK_END);

	if (pread(fd, &header, sizeof(header), 0) != sizeof(header) ||
	    memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
		return refuse(error, "is not an ELF file");
	if (!is_x86_64_executable(&header))
		return refuse(error, "is the wrong kind of ELF file");
	size_t table_bytes = header.e_phnum * sizeof(segments[0]);

	if (pread(fd, segments, table_bytes, (off_t)header.e_phoff) != (ssize_t)table_bytes)
		return refuse(error, "is cut short");
	*kernel = (struct kernel){.fd = fd, .entry = header.e_entry};
	for (size_t i = 0; i < header.e_phnum; i++)
		if (segments[i].p_type == PT_LOAD &&
		    add_segment(kernel, &segments[i], (uint64_t)file_bytes, error) < 0)
			return -1;
	find_trailer(kernel, &header, (uint64_t)file_bytes);
	return kernel_holds(kernel, kernel->entry, 1) ? 0 : refuse(error, "has no entry point");
}

/* The table is these lists in order. Each is a zero, then the low halves of virtual addresses. */
enum list {
	LIST_ADD_64,
	LIST_SUBTRACT_32,
	LIST_ADD_32,
	LIST_COUNT,
};

/* Something else may follow a kernel, such as a signature. */
static bool is_table(const uint32_t *words, size_t count)
{
	size_t lists = 0;

	for (size_t i = 0; i < count; i++)
		lists += !words[i];
	return lists == LIST_COUNT && !words[0] && count > LIST_COUNT;
}

static int choose_offset(const struct kernel *kernel, uint64_t *offset, struct error *error)
{
	uint64_t room = KASLR_WINDOW_BYTES - roundup(kernel->end, ALCOVE_LARGE_PAGE_BYTES);
	uint64_t random;

	if (getrandom(&random, sizeof(random), 0) != sizeof(random))
		return error_from_errno(error, "cannot choose the kernel's address");
	*offset = (1 + random % (room / ALCOVE_LARGE_PAGE_BYTES)) * ALCOVE_LARGE_PAGE_BYTES;
	return 0;
}

static int relocate(const struct kernel *kernel, const struct guest_memory *memory, enum list list,
		    uint32_t site, uint64_t offset, struct error *error)
{
	size_t bytes = list == LIST_ADD_64 ? sizeof(uint64_t) : sizeof(uint32_t);
	uint64_t address = (uint64_t)(int32_t)site - KASLR_WINDOW_START;
	uint64_t value = 0;

	if (!kernel_holds(kernel, address, bytes))
		return error_set(error, ENOEXEC, "the kernel has a relocation outside itself");
	void *place = guest_memory_at(memory, address, bytes);

	memcpy(&value, place, bytes);
	value += list == LIST_SUBTRACT_32 ? -offset : offset;
	memcpy(place, &value, bytes);
	return 0;
}

int kernel_randomise(const struct kernel *kernel, const struct guest_memory *memory,
		     struct error *error)
{
	uint64_t bytes = kernel->trailer_bytes, offset = 0;
	size_t count = bytes / sizeof(uint32_t);

	if (!bytes || bytes > MAX_TABLE_BYTES || bytes % sizeof(uint32_t))
		return 0;
	scoped_memory uint32_t *words = memory_resize(NULL, bytes);

	if (pread(kernel->fd, words, bytes, (off_t)kernel->trailer_offset) != (ssize_t)bytes)
		return error_set(error, EIO, "cannot read the kernel's relocations");
	if (!is_table(words, count))
		return 0;
	if (choose_offset(kernel, &offset, error) < 0)
		return -1;
	enum list list = LIST_ADD_64;

	for (size_t i = 1; i < count; i++)
		if (!words[i])
			list++;
		else if (relocate(kernel, memory, list, words[i], offset, error) < 0)
			return -1;
	return 1;
}
