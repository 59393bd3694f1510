/* The one way to a zone's RAM. The zone may change it at any time: copy once, then check. */
#ifndef ALCOVE_PROTOCOL_GUEST_MEMORY_H
#define ALCOVE_PROTOCOL_GUEST_MEMORY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct guest_memory {
	char *base;	/* where guest-physical 0 is mapped */
	uint64_t bytes; /* of RAM, which skips the device window */
};

/* The RAM below the device window, and the end of all RAM. */
uint64_t guest_memory_low_end(const struct guest_memory *memory);
uint64_t guest_memory_end(const struct guest_memory *memory);

/* NULL unless the whole range is RAM. */
void *guest_memory_at(const struct guest_memory *memory, uint64_t address, uint64_t length);

bool guest_memory_read(const struct guest_memory *memory, uint64_t address, void *to,
		       size_t length);

#endif
