/* Spins with interrupts off. */
#include "runtime/guest.h"

void guest_main(void)
{
	out32(PORT_RECALL, 0);
	__asm__ volatile("cli; 1: jmp 1b");
}
