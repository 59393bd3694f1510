/* The input is the length of dom0's kernel, and its set-up header. */
#include "boot/linux.h"
#include "boot_memory.h"

#define FILE_START MIB
#define HEADER_OFFSET 0x1f1
#define ENTRY_OFFSET 0x200
#define SECTOR_BYTES 512

static void boot(struct input *input)
{
	static struct layout layout = {.handoff = 16 * MIB, .kernel = 4 * GIB};
	static struct boot_info info;
	uint8_t *file = fake.memory + FILE_START;

	info.kernel = (struct range){FILE_START, FILE_START + input_u16(input)};
	boot_memory_place(input, FILE_START + HEADER_OFFSET);
	/* The header is fetched before the file is known to be that long. */
	boot_memory.readable =
		(struct range){FILE_START, max_u64(info.kernel.end, FILE_START + PAGE_BYTES)};

	uint64_t room = linux_measure(info.kernel);
	uint64_t setup_bytes = (file[HEADER_OFFSET] + 1) * SECTOR_BYTES;

	ranges_add(&boot_memory.writable, (struct range){layout.kernel, layout.kernel + room});
	ranges_add(&boot_memory.writable,
		   (struct range){layout.handoff, layout.handoff + HANDOFF_RSDP});
	ranges_add(&boot_memory.writable, (struct range){layout.handoff + HANDOFF_MORE_E820,
							 layout.handoff + HANDOFF_EFI_MAP});
	REQUIRE(linux_load(&info, &layout) == layout.kernel + ENTRY_OFFSET);
	REQUIRE(!memcmp(fake.memory + layout.kernel, file + setup_bytes,
			range_bytes(info.kernel) - setup_bytes));
}

FUZZ(input)
{
	boot_memory_run(ALCOVE_BACKEND_VMX, boot, input);
}
