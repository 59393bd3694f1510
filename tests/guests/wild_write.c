/* Writes the first word past its memory. */
#include "runtime/guest.h"

void guest_main(void)
{
	*word_at(GUEST_MEMORY_BYTES - 8) = 1;
	*word_at(GUEST_MEMORY_BYTES) = 1;
}
