#include "memory/physical.h"

#include "machine/machine.h"

/* Reads into to, writes from from, or with neither clears. */
static void transfer(phys_t address, uint64_t bytes, uint8_t *to, const uint8_t *from)
{
	for (uint64_t done = 0; done < bytes;) {
		phys_t at = address + done;
		bool is_large = at % LARGE_PAGE_BYTES == 0 && bytes - done >= LARGE_PAGE_BYTES;
		uint64_t window_bytes = is_large ? LARGE_PAGE_BYTES : PAGE_BYTES;
		uint64_t offset = at & (window_bytes - 1);
		uint64_t piece = min_u64(bytes - done, window_bytes - offset);
		uint8_t *window = window_open(at - offset, window_bytes);

		if (to)
			memcpy(to + done, window + offset, piece);
		else if (from)
			memcpy(window + offset, from + done, piece);
		else
			memset(window + offset, 0, piece);
		window_close(window);
		done += piece;
	}
}

void physical_read(void *to, phys_t from, uint64_t bytes)
{
	transfer(from, bytes, to, NULL);
}

void physical_write(phys_t to, const void *from, uint64_t bytes)
{
	transfer(to, bytes, NULL, from);
}

void physical_clear(phys_t start, uint64_t bytes)
{
	transfer(start, bytes, NULL, NULL);
}

void physical_copy(phys_t to, phys_t from, uint64_t bytes)
{
	uint8_t buffer[PAGE_BYTES];

	for (uint64_t done = 0; done < bytes; done += sizeof(buffer)) {
		uint64_t piece = min_u64(bytes - done, sizeof(buffer));

		physical_read(buffer, from + done, piece);
		physical_write(to + done, buffer, piece);
	}
}

bool physical_take(void *to, struct range *from, uint64_t bytes)
{
	if (bytes > range_bytes(*from))
		return false;
	physical_read(to, range_take(from, bytes).start, bytes);
	return true;
}
