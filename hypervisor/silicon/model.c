#include "silicon/model.h"

#define FIRST_OUTER_LEAF 0x40000000
#define LEAVES_PER_INTERFACE 0x100

struct cpu_model cpu_model(void)
{
	uint32_t vendor = cpuid_read(0, 0).ebx;
	struct cpuid version = cpuid_read(1, 0);
	unsigned family = version.eax >> 8 & 0xf;

	return (struct cpu_model){
		.is_amd = !memcmp(&vendor, "Auth", 4) || !memcmp(&vendor, "Hygo", 4),
		.is_virtual = version.ecx & BIT(31),
		.signature = version.eax,
		.family = family == 0xf ? family + (version.eax >> 20 & 0xff) : family,
		.model = (version.eax >> 4 & 0xf) | (version.eax >> 12 & 0xf0),
	};
}

uint32_t outer_first_leaf(const char signature[12])
{
	/* A KVM that also plays Hyper-V moves its own leaves up. */
	for (unsigned i = 0; i < 2 && cpu_model().is_virtual; i++) {
		uint32_t first = FIRST_OUTER_LEAF + i * LEAVES_PER_INTERFACE;
		struct cpuid leaf = cpuid_read(first, 0);
		const uint32_t words[] = {leaf.ebx, leaf.ecx, leaf.edx};

		if (!memcmp(words, signature, sizeof(words)))
			return first;
	}
	return 0;
}

struct cpuid outer_kvm_features(void)
{
	uint32_t first = outer_first_leaf(KVM_SIGNATURE);

	return first ? cpuid_read(first + 1, 0) : (struct cpuid){0};
}
