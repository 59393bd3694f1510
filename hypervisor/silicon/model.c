#include "silicon/model.h"

#include "machine/machine.h"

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
