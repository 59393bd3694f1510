/* Reads above 4 GiB, where the host has RAM and the zone has none. */
#include "runtime/guest.h"

void guest_main(void)
{
	CHECK(*word_at(5 * GIB) == 0);
}
