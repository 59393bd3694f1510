/* A copy goes on with its template's memory, clock, timer and pending interrupts. */
#include "runtime/guest.h"

#define PENDING 0x40
#define STILL_IN_THE_DRIVER 0x41
#define TICK 0x50
#define DEADLINE_MODE 0x40000
#define MARKED_BYTES (8 * MIB)

static volatile bool second_cpu_ran;

void second_cpu_main(void)
{
	second_cpu_ran = true;
}

static uint64_t count_marks(uint64_t start, uint64_t bytes)
{
	uint64_t marks = 0;

	for (uint64_t at = start; at < start + bytes; at += PAGE_BYTES)
		marks += *word_at(at) == ~at;
	return marks;
}

static void mark(uint64_t start, uint64_t bytes)
{
	for (uint64_t at = start; at < start + bytes; at += PAGE_BYTES)
		*word_at(at) = ~at;
}

void guest_main(void)
{
	const uint64_t fresh = GUEST_FREE_MEMORY + MARKED_BYTES;

	mark(GUEST_FREE_MEMORY, MARKED_BYTES);
	enable_apic();
	wrmsr(APIC_SELF_IPI, PENDING);
	wrmsr(APIC_TIMER, TICK | DEADLINE_MODE);
	wrmsr(MSR_TSC_DEADLINE, rdtsc() + 100ULL * in32(PORT_TSC_KHZ));

	uint64_t before = rdtsc();

	out32(PORT_COPY, STILL_IN_THE_DRIVER);
	CHECK(rdtsc() > before);
	CHECK(count_marks(GUEST_FREE_MEMORY, MARKED_BYTES) == MARKED_BYTES / PAGE_BYTES);
	halt_until_strikes(0, PENDING, 1);
	halt_until_strikes(0, STILL_IN_THE_DRIVER, 1);
	halt_until_strikes(0, TICK, 1);
	start_second_cpu();
	while (!second_cpu_ran)
		out32(PORT_YIELD, 0);

	mark(fresh, 2 * LARGE_PAGE_BYTES);
	out32(PORT_DISCARD, fresh);
	CHECK(count_marks(fresh, LARGE_PAGE_BYTES) == 0);
	CHECK(count_marks(fresh + LARGE_PAGE_BYTES, LARGE_PAGE_BYTES) == PAGES_PER_LARGE_PAGE);
}
