#include "protocol/guest_memory.h"

#include <alcove/hypercall.h>
#include <string.h>
#include <sys/param.h>

uint64_t guest_memory_low_end(const struct guest_memory *memory)
{
	return MIN(memory->bytes, ALCOVE_DEVICE_WINDOW_START);
}

uint64_t guest_memory_end(const struct guest_memory *memory)
{
	uint64_t high_bytes = memory->bytes - guest_memory_low_end(memory);

	return high_bytes ? ALCOVE_DEVICE_WINDOW_END + high_bytes : memory->bytes;
}

void *guest_memory_at(const struct guest_memory *memory, uint64_t address, uint64_t length)
{
	uint64_t end = address < ALCOVE_DEVICE_WINDOW_END ? guest_memory_low_end(memory)
							  : guest_memory_end(memory);

	return address < end && length <= end - address ? memory->base + address : NULL;
}

bool guest_memory_read(const struct guest_memory *memory, uint64_t address, void *to, size_t length)
{
	const void *from = guest_memory_at(memory, address, length);

	if (!from)
		return false;
	memcpy(to, from, length);
	/* Keeps the compiler from reading the zone's bytes again in place of the copy. */
	__asm__ volatile("" ::: "memory");
	return true;
}
