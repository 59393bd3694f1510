/* The paravirtual clock is stable, and turns the TSC into nanoseconds at dom0's rate. */
#include "runtime/guest.h"

#define MSR_PVCLOCK_TIME 0x4b564d01
#define ENABLE 1

static volatile struct {
	uint32_t version, padding;
	uint64_t base_tsc, base_ns;
	uint32_t multiplier;
	int8_t shift;
	uint8_t flags;
} record __attribute__((aligned(32)));

void guest_main(void)
{
	uint64_t ticks = in32(PORT_TSC_KHZ) * 1000ULL;

	wrmsr(MSR_PVCLOCK_TIME, (uint64_t)&record | ENABLE);
	CHECK(record.version != 0 && record.version % 2 == 0 && (record.flags & 1));

	ticks = record.shift < 0 ? ticks >> -record.shift : ticks << record.shift;
	uint64_t nanoseconds = (unsigned __int128)ticks * record.multiplier >> 32;

	CHECK(nanoseconds > 980000000 && nanoseconds < 1020000000);
	CHECK(EXCEPTION_OF("wrmsr", GUEST_MEMORY_BYTES | ENABLE, MSR_PVCLOCK_TIME, 0) == VECTOR_GP);
	CHECK(EXCEPTION_OF("wrmsr", (GUEST_MEMORY_BYTES - 8) | ENABLE, MSR_PVCLOCK_TIME, 0) ==
	      VECTOR_GP);
}
