/* The APIC timer fires in each mode, never early, whether the vCPU halts or spins. */
#include "runtime/guest.h"

#define TICK 0x50
#define PERIODIC 0x20000
#define DEADLINE 0x40000
#define DIVIDE_BY_2 0

void guest_main(void)
{
	uint64_t millisecond = in32(PORT_TSC_KHZ);
	uint64_t due = rdtsc() + 5 * millisecond;

	enable_apic();
	wrmsr(APIC_TIMER, TICK | DEADLINE);
	wrmsr(MSR_TSC_DEADLINE, due);
	halt_until_strikes(0, TICK, 1);
	CHECK(rdtsc() >= due && rdmsr(MSR_TSC_DEADLINE) == 0);

	/* A deadline that moves nearer must not wait for the one that dom0 was first given. */
	wrmsr(MSR_TSC_DEADLINE, rdtsc() + 3600000 * millisecond);
	due = rdtsc() + 5 * millisecond;
	wrmsr(MSR_TSC_DEADLINE, due);
	__asm__ volatile("sti");
	while (strikes[0][TICK] < 2)
		__builtin_ia32_pause();
	__asm__ volatile("cli");
	CHECK(rdtsc() >= due);

	wrmsr(APIC_TIMER, TICK);
	wrmsr(APIC_TIMER_DIVIDE, DIVIDE_BY_2);
	due = rdtsc() + 4 * millisecond;
	wrmsr(APIC_TIMER_INITIAL, 2 * millisecond);
	halt_until_strikes(0, TICK, 3);
	CHECK(rdtsc() >= due && rdmsr(APIC_TIMER_CURRENT) == 0);

	wrmsr(APIC_TIMER, TICK | PERIODIC);
	due = rdtsc() + 10 * millisecond;
	wrmsr(APIC_TIMER_INITIAL, millisecond);
	halt_until_strikes(0, TICK, 8);
	CHECK(rdtsc() >= due);
}
