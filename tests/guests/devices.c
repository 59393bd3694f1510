/* Listed ports and the device window reach the VMM. No other port reaches anything. */
#include "runtime/guest.h"

static uint64_t in8_over(uint16_t port, uint64_t rax)
{
	__asm__ volatile("inb %1, %%al" : "+a"(rax) : "d"(port));
	return rax;
}

static uint32_t mmio_read(uint64_t address)
{
	uint32_t value;

	__asm__ volatile("mov (%%rdx), %%eax" : "=a"(value) : "d"(address) : "memory");
	return value;
}

void guest_main(void)
{
	out32(PORT_ECHO, 0x11223344);
	CHECK(in32(PORT_ECHO) == 0x11223344);
	CHECK(mmio_read(MMIO_ECHO) == 0x11223344);
	CHECK(EXCEPTION_OF("mov %%eax, (%%rdx)", 0x55667788, 0, MMIO_ECHO) == NO_EXCEPTION);
	CHECK(in32(PORT_ECHO) == 0x55667788);
	CHECK(EXCEPTION_OF("mov %%eax, (%%rdx)", 0, 0, MMIO_REFUSED) == VECTOR_GP);

	/* Were these let through, the first would find a PCI bridge and the second reset the host.
	 */
	out32(0xcf8, 0x80000000);
	CHECK(in32(0xcfc) == UINT32_MAX);
	CHECK(EXCEPTION_OF("outb %%al, %%dx", 0x06, 0, 0xcf9) == NO_EXCEPTION);
	CHECK(in8_over(0x3fd, 0x1234567800) == 0x12345678ff);
	CHECK(in32(PORT_PRINT - 4) == UINT32_MAX && in32(PORT_PRINT + PORT_COUNT) == UINT32_MAX);
	CHECK(EXCEPTION_OF("mov %%rax, %%rsi; outsb", GUEST_FREE_MEMORY, 0, PORT_PRINT) ==
	      VECTOR_GP);
}
