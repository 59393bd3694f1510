/* Works on its memory, and at each line of input says whether that and its CPU were left alone. */
#include "runtime/guest.h"

#define BYTES_APART 512

static uint64_t pattern(uint64_t address, unsigned round)
{
	return (address + round) * 0x9e3779b97f4a7c15;
}

void guest_main(void)
{
	unsigned round = 0;

	enable_apic();
	do {
		unsigned harm = 0;

		for (uint64_t address = GUEST_FREE_MEMORY; address < GUEST_MEMORY_BYTES;
		     address += BYTES_APART) {
			harm += round && *word_at(address) != pattern(address, round - 1);
			*word_at(address) = pattern(address, round);
		}
		__asm__ volatile("sti; nop; cli");
		for (unsigned vector = 0; vector < 256; vector++)
			harm += strikes[0][vector];
		print(harm ? "harmed\n" : "intact\n");
		round++;
	} while (in32(PORT_AWAIT));
}
