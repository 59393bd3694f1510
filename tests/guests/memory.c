/* Every page starts as zeros and keeps what is written, which is then left for the next zone. */
#include "runtime/guest.h"

/* Not a divisor of the page's size, so that every part of a page gets its turn. */
#define STRIDE 1032

void guest_main(void)
{
	uint64_t leftovers = 0, mismatches = 0;

	for (uint64_t at = GUEST_FREE_MEMORY; at < GUEST_MEMORY_BYTES - 8; at += STRIDE) {
		leftovers += *word_at(at) != 0;
		*word_at(at) = ~at;
	}
	out32(PORT_YIELD, 0);
	for (uint64_t at = GUEST_FREE_MEMORY; at < GUEST_MEMORY_BYTES - 8; at += STRIDE)
		mismatches += *word_at(at) != ~at;
	CHECK(leftovers == 0);
	CHECK(mismatches == 0);
}
