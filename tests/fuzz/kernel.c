/* The input is a zone's kernel, an ELF file and perhaps its relocations. */
#include <asm/bootparam.h>
#include <elf.h>
#include <errno.h>

#include "fake_zone.h"
#include "fuzz.h"
#include "vmm/boot/boot.h"
#include "vmm/cpu/fetch.h"

#define INIT "#init"

static Elf64_Phdr segment_of(const struct input *file, const Elf64_Ehdr *header, size_t index)
{
	struct input rest = *file;
	Elf64_Phdr segment;

	input_take(&rest, header->e_phoff + index * sizeof(segment));
	REQUIRE(rest.length >= sizeof(segment));
	input_fill(&rest, &segment, sizeof(segment));
	return segment.p_type == PT_LOAD ? segment : (Elf64_Phdr){0};
}

static bool is_overwritten(const struct input *file, const Elf64_Ehdr *header, size_t index)
{
	Elf64_Phdr segment = segment_of(file, header, index);

	while (++index < header->e_phnum) {
		Elf64_Phdr later = segment_of(file, header, index);

		if (later.p_paddr < segment.p_paddr + segment.p_filesz &&
		    segment.p_paddr < later.p_paddr + later.p_filesz)
			return true;
	}
	return false;
}

/* Whether some word of the file, taken as a relocation, covers that physical address. */
static bool may_be_relocated(const struct input *file, uint64_t address)
{
	for (size_t end = file->length; end >= sizeof(uint32_t); end -= sizeof(uint32_t)) {
		uint32_t site;

		memcpy(&site, file->bytes + end - sizeof(site), sizeof(site));
		if (address + 0x80000000 - site < sizeof(uint64_t))
			return true;
	}
	return false;
}

static void check_contents(const struct input *file, const Elf64_Phdr *segment, bool is_randomised)
{
	const uint8_t *loaded = fake_at(segment->p_paddr);

	for (uint64_t i = 0; i < segment->p_filesz; i++)
		REQUIRE(loaded[i] == file->bytes[segment->p_offset + i] ||
			(is_randomised && may_be_relocated(file, segment->p_paddr + i)));
}

static void check_loaded(const struct input *file, const struct alcove_vcpu_start *start)
{
	const struct boot_params *parameters = fake_at(start->rsi);
	uint64_t initramfs = parameters->hdr.ramdisk_image;
	bool holds_entry = false;
	Elf64_Ehdr header;
	char first_byte;

	memcpy(&header, file->bytes, sizeof(header));
	for (size_t i = 0; i < header.e_phnum; i++) {
		Elf64_Phdr segment = segment_of(file, &header, i);

		if (!segment.p_type)
			continue;
		REQUIRE(segment.p_paddr >= start->rsi + sizeof(*parameters));
		REQUIRE(segment.p_paddr <= initramfs &&
			segment.p_memsz <= initramfs - segment.p_paddr);
		if (!is_overwritten(file, &header, i))
			check_contents(file, &segment, parameters->hdr.loadflags & KASLR_FLAG);
		holds_entry |= start->rip - segment.p_paddr < segment.p_filesz;
	}
	REQUIRE(holds_entry && start->rip == header.e_entry);
	REQUIRE(fetch_linear(&zone.machine.memory, start->cr3, start->rip, &first_byte, 1) == 1);
	REQUIRE(initramfs + parameters->hdr.ramdisk_size <= FAKE_RAM_BYTES);
	REQUIRE(memmem(fake_at(initramfs), parameters->hdr.ramdisk_size, INIT, strlen(INIT)));
}

FUZZ(input)
{
	struct alcove_vcpu_start start;

	fake_zone_setup(NULL);

	struct boot boot = {.memory = &zone.machine.memory,
			    .zone_fd = zone.machine.zone_fd,
			    .kernel_fd = fake_file(input->bytes, input->length),
			    .init_fd = fake_file(INIT, strlen(INIT)),
			    .vcpus = 1};

	if (boot_load(&boot, &start, &zone.error) < 0)
		REQUIRE(zone.error.code == ENOEXEC || zone.error.code == ENOMEM);
	else
		check_loaded(input, &start);
	close(boot.kernel_fd);
	close(boot.init_fd);
	fake_zone_teardown(NULL);
}
