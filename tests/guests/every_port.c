/* Writes and reads each port that is not its own: among them the host's reset, timer and PCI. */
#include "runtime/guest.h"

void guest_main(void)
{
	unsigned answers = 0;

	for (uint32_t port = 0; port <= UINT16_MAX; port++) {
		uint8_t value = 0xfe;

		if (port >= PORT_PRINT && port < PORT_PRINT + PORT_COUNT)
			continue;
		__asm__ volatile("outb %0, %w1; inb %w1, %0" : "+a"(value) : "d"(port));
		answers += value != UINT8_MAX;
	}
	CHECK(answers == 0);
	out32(0xcf8, BIT(31));
	CHECK(in32(0xcfc) == UINT32_MAX);
}
