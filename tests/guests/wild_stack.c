/* Takes an exception with its stack in the device window, which no VMM could serve. */
#include "runtime/guest.h"

void guest_main(void)
{
	__asm__ volatile("mov %0, %%rsp; ud2" : : "r"((uint64_t)MMIO_ECHO + PAGE_BYTES));
}
