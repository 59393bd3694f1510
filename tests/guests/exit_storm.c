/* Faults for ever: the handler of #GP is an instruction that the hypervisor answers with #GP. */
#include "runtime/guest.h"

static void __attribute__((naked)) fault_again(void)
{
	__asm__ volatile("mov $0x80000, %esp; mov $-1, %ecx; rdmsr");
}

void guest_main(void)
{
	set_gate(VECTOR_GP, fault_again);
	out32(PORT_RECALL, 0);
	fault_again();
}
