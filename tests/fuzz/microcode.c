/* The input is a vendor, and dom0's initramfs, whose first archives may hold microcode. */
#include "silicon/microcode.h"

#include "boot_memory.h"
#include "memory/heap.h"
#include "silicon/model.h"

#define INITRD MIB
#define MSR_PLATFORM_ID 0x17
#define CPUID_IS_VIRTUAL BIT(31)

static const struct range heap = {16 * MIB, 32 * MIB};

static void boot(struct input *input)
{
	uint32_t loader = cpu_model().is_amd ? MSR_AMD_MICROCODE : MSR_INTEL_MICROCODE;
	struct input initrd = *input;
	const uint8_t *given;

	/* What is malformed is passed over, so here nothing may stop the host. */
	fake.on_halt = NULL;
	fake_cpuid(1, 0)->ecx &= ~CPUID_IS_VIRTUAL;
	*fake_msr(MSR_PLATFORM_ID) = 0;
	*fake_msr(loader) = 0;
	heap_init(heap);
	boot_memory.readable = boot_memory_place(input, INITRD);
	microcode_find(boot_memory.readable);
	microcode_load();
	memcpy(&given, fake_msr(loader), sizeof(given));
	if (!given)
		return;
	REQUIRE(heap_address(given) - heap.start < range_bytes(heap));
	REQUIRE(memchr(initrd.bytes, *given, initrd.length));
	REQUIRE(memmem(initrd.bytes, initrd.length, &fake_cpuid(1, 0)->eax, sizeof(uint32_t)));
}

FUZZ(input)
{
	enum alcove_backend vendor = input_u8(input) % 2 ? ALCOVE_BACKEND_VMX : ALCOVE_BACKEND_SVM;

	boot_memory_run(vendor, boot, input);
}
