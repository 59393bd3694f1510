/* Never finishes an instruction: the handler of page faults is itself on no page. */
#include "runtime/guest.h"

#define VECTOR_PF 14
#define UNMAPPED 0xc0000000

void guest_main(void)
{
	/* The entry for the fourth GiB. */
	*word_at(GUEST_PAGE_TABLES + PAGE_BYTES + 3 * sizeof(uint64_t)) = 0;
	WRITE(cr3, READ(cr3));
	set_gate_with_stack(VECTOR_PF, (const void *)word_at(UNMAPPED), GUEST_FREE_MEMORY);
	out32(PORT_RECALL, 0);
	*word_at(UNMAPPED) = 1;
}
