#include "gateway/broker/mappings.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"

#define RETRY_MS 1000

static struct guarded {
	struct mapping mapping;
	volatile sig_atomic_t is_in_memory;
	uint64_t retry_ms;
} guarded[MAPPINGS_MAX];

static size_t guarded_count;

static bool replace_pages(const struct mapping *mapping, void *pages)
{
	return mremap(pages, mapping->bytes, mapping->bytes, MREMAP_MAYMOVE | MREMAP_FIXED,
		      mapping->start) != MAP_FAILED;
}

/* A file that was cut short has lost its counts, and must not start from zero. */
static bool move_into_memory(const struct mapping *mapping)
{
	void *copy = mmap(NULL, mapping->bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
			  -1, 0);

	return copy != MAP_FAILED &&
	       pread(mapping->fd, copy, mapping->bytes, 0) == (ssize_t)mapping->bytes &&
	       replace_pages(mapping, copy);
}

static void hear_fault(int number, siginfo_t *fault, void *context)
{
	int saved = errno;

	(void)number;
	(void)context;
	for (struct guarded *each = guarded; each < guarded + guarded_count; each++)
		if ((uintptr_t)fault->si_addr - (uintptr_t)each->mapping.start <
			    each->mapping.bytes &&
		    move_into_memory(&each->mapping)) {
			each->is_in_memory = true;
			errno = saved;
			return;
		}
	_exit(EXIT_FAILURE);
}

void mappings_guard(struct mapping mapping)
{
	guarded[guarded_count++].mapping = mapping;
	sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = hear_fault, .sa_flags = SA_SIGINFO},
		  NULL);
}

static bool move_into_file(const struct mapping *mapping)
{
	for (size_t i = 0; i < MAPPING_MAX_PARTS; i++) {
		struct mapping_part part = mapping->parts[i];

		if (pwrite(mapping->fd, (char *)mapping->start + part.offset, part.bytes,
			   (off_t)part.offset) != (ssize_t)part.bytes)
			return false;
	}

	void *pages =
		mmap(NULL, mapping->bytes, PROT_READ | PROT_WRITE, MAP_SHARED, mapping->fd, 0);

	return pages != MAP_FAILED && replace_pages(mapping, pages);
}

int mappings_tick(void)
{
	int wait_ms = INT_MAX;

	for (struct guarded *each = guarded; each < guarded + guarded_count; each++) {
		if (each->is_in_memory && clock_monotonic_ms() >= each->retry_ms) {
			each->is_in_memory = !move_into_file(&each->mapping);
			each->retry_ms = clock_monotonic_ms() + RETRY_MS;
		}
		if (each->is_in_memory)
			wait_ms = RETRY_MS;
	}
	return wait_ms;
}
