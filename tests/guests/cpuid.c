/* A zone sees Alcove, one package of its own vCPUs, and none of what it must not use. */
#include "runtime/guest.h"

#include <alcove/hypercall.h>

void guest_main(void)
{
	struct registers basic = cpuid(1, 0);

	CHECK(cpuid(ALCOVE_CPUID_LEAF, 0).ebx == *(const uint32_t *)ALCOVE_CPUID_SIGNATURE);
	CHECK(cpuid(ALCOVE_CPUID_LEAF + 1, 0).eax == ALCOVE_ABI_VERSION);
	CHECK(basic.ecx & BIT(31));		     /* a hypervisor */
	CHECK(basic.ecx & BIT(21));		     /* x2APIC */
	CHECK(basic.ecx & BIT(24));		     /* TSC deadline */
	CHECK(!(basic.ecx & (BIT(3) | BIT(5))));     /* MONITOR, VMX */
	CHECK(!(cpuid(0x80000001, 0).ecx & BIT(2))); /* SVM */
	CHECK(cpuid(0xa, 0).eax == 0);		     /* performance counters */
	CHECK(cpuid(0x8000000a, 0).edx == 0);
	CHECK(cpuid(0x12345678, 0).eax == 0);
	CHECK(basic.ebx >> 24 == 0 && cpuid(0xb, 1).ebx == 2);

	CHECK(!(basic.ecx & BIT(27)));
	WRITE(cr4, READ(cr4) | CR4_OSXSAVE);
	CHECK(cpuid(1, 0).ecx & BIT(27));
}
