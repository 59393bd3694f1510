#include "vmm/boot/kernel.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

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
