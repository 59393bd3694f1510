/* Sends each kind of IPI, with each kind of vector, to CPUs that the zone does not have. */
#include "runtime/guest.h"

#define LOGICAL BIT(11)
#define ASSERT BIT(14)

static const uint32_t destinations[] = {2,   3,	  31,  32,	63,	    64,
					254, 255, 256, 0x10000, 0x7fffffff, 0xfffffffe};
static const uint8_t vectors[] = {0, 2, 15, 18, 31, 32, 0xec, 0xff};

void guest_main(void)
{
	unsigned struck = 0;

	enable_apic();
	for (size_t i = 0; i < COUNT_OF(destinations) * COUNT_OF(vectors); i++) {
		uint32_t destination = destinations[i / COUNT_OF(vectors)];

		for (uint32_t mode = 0; mode < 8; mode++) {
			uint32_t command = ASSERT | mode << 8 | vectors[i % COUNT_OF(vectors)];

			EXCEPTION_OF("wrmsr", command, APIC_COMMAND, destination);
			/* The two low bits are the zone's own vCPUs. */
			EXCEPTION_OF("wrmsr", command | LOGICAL, APIC_COMMAND, destination & ~3U);
		}
	}
	__asm__ volatile("sti; nop; cli");
	for (unsigned vector = 0; vector < 256; vector++)
		struck += vector == VECTOR_GP ? 0 : strikes[0][vector] + strikes[1][vector];
	CHECK(struck == 0);
}
