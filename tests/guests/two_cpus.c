/* A second vCPU starts in real mode, trades IPIs and an NMI with the first, and starts again. */
#include "runtime/guest.h"

#define PING 0x60
#define PONG 0x61
#define ROUNDS 50

#define TO_SECOND BIT(32)
#define TO_LOGICAL_FIRST (BIT(32) | BIT(11))
#define TO_NOBODY (77ULL << 32)
#define NMI 0x400

static volatile unsigned starts;

void second_cpu_main(void)
{
	CHECK(rdmsr(APIC_ID) == 1 && cpuid(1, 0).ebx >> 24 == 1);
	CHECK(!(rdmsr(MSR_APIC_BASE) & APIC_BASE_BOOT_CPU) && rdmsr(APIC_SPURIOUS) == 0xff);
	enable_apic();
	starts++;
	for (unsigned round = strikes[1][PING] + 1; round <= ROUNDS; round++) {
		halt_until_strikes(1, PING, round);
		wrmsr(APIC_COMMAND, TO_LOGICAL_FIRST | PONG);
	}
}

static void wait_for(const volatile unsigned *counter, unsigned value)
{
	while (*counter < value)
		out32(PORT_YIELD, 0);
}

void guest_main(void)
{
	enable_apic();
	start_second_cpu();
	wait_for(&starts, 1);
	for (unsigned round = 1; round <= ROUNDS; round++) {
		wrmsr(APIC_COMMAND, TO_NOBODY | PING);
		wrmsr(APIC_COMMAND, TO_SECOND | PING);
		halt_until_strikes(0, PONG, round);
	}
	CHECK(strikes[1][PING] == ROUNDS && strikes[0][PING] == 0 && strikes[1][PONG] == 0);

	/* It now halts with interrupts off. */
	wrmsr(APIC_COMMAND, TO_SECOND | NMI);
	wait_for(&strikes[1][VECTOR_NMI], 1);
	CHECK(starts == 1);
	start_second_cpu();
	wait_for(&starts, 2);
}
