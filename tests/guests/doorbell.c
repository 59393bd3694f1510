/* The driver serves the one store that it was given, and turns an eventfd's signal into an
 * interrupt. */
#include "runtime/guest.h"

#define RUNG 0x40
#define TRIES 1000

/* One instruction for all, since the driver knows a doorbell by its RIP too. */
static __attribute__((noipa)) bool store(uint32_t value)
{
	return EXCEPTION_OF("mov %%eax, (%%rdx)", value, 0, MMIO_DOORBELL) == NO_EXCEPTION;
}

/* One of dom0's interrupts may end the recall first, and then the store is rightly served. */
static bool recall_stops_the_ringing(void)
{
	for (unsigned tries = 0; tries < TRIES; tries++) {
		out32(PORT_RECALL_NOW, 0);
		if (!store(RUNG))
			return true;
	}
	return false;
}

void guest_main(void)
{
	enable_apic();
	CHECK(store(RUNG));
	for (unsigned count = 1; count <= 3; count++) {
		CHECK(store(RUNG));
		halt_until_strikes(0, RUNG, count);
	}
	CHECK(!store(RUNG + 1));
	CHECK(EXCEPTION_OF("mov %%eax, (%%rdx)", RUNG, 0, MMIO_DOORBELL) == VECTOR_GP);
	CHECK(strikes[0][RUNG] == 3);
	CHECK(recall_stops_the_ringing());
}
