/* Stops the whole zone, also the vCPU that never started. */
#include "runtime/guest.h"

void guest_main(void)
{
	static const uint16_t no_idt[5];

	__asm__ volatile("lidt %0; ud2" : : "m"(no_idt));
}
