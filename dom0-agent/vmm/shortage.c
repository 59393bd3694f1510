#include "vmm/shortage.h"

#include <alcove/hypercall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/disk_room.h"

#define PAUSE_NS (50 * NS_PER_MS)
#define OVERDRAFTS_PER_TRIM 4
#define BYTES_PER_MEASUREMENT (256 << 10)
/* As parts of the disk's reserve: what each zone may take, and what none may. */
#define SHARES_OF_RESERVE 16
#define UNTOUCHABLE_PART 8

static void pause_among(atomic_uint *waiters)
{
	++*waiters;
	clock_nanosleep(CLOCK_MONOTONIC, 0, &(struct timespec){.tv_nsec = PAUSE_NS}, NULL);
	--*waiters;
}

uint32_t shortage_await_memory(struct shortage *shortage, bool is_pool_dry)
{
	if (!is_pool_dry &&
	    (shortage->is_ending || (shortage->forgivable > 0 && shortage->forgivable-- > 0)))
		return ALCOVE_RUN_FORGIVE;
	pause_among(&shortage->memory_waiters);
	return 0;
}

/* Only once for each wait, or a zone with no cache to give would get the whole reserve. */
void shortage_allow_trim(struct shortage *shortage)
{
	bool waits = shortage->memory_waiters;

	if (waits && !shortage->waited_at_last_trim)
		shortage->forgivable = OVERDRAFTS_PER_TRIM;
	shortage->waited_at_last_trim = waits;
}

bool shortage_allows_write(struct shortage *shortage, int fd, off_t offset, size_t bytes)
{
	if (atomic_fetch_sub(&shortage->disk_credit_bytes, bytes) >= (int64_t)bytes)
		return true;

	struct disk_room room = disk_room_measure(fd);

	if (room.free_bytes >= room.reserve_bytes + bytes) {
		shortage->disk_credit_bytes = BYTES_PER_MEASUREMENT;
		shortage->disk_overdraft_bytes = 0;
		return true;
	}
	if (lseek(fd, offset, SEEK_HOLE) >= offset + (off_t)bytes)
		return true;
	if (room.free_bytes < room.reserve_bytes / UNTOUCHABLE_PART + bytes ||
	    (!shortage->is_ending &&
	     shortage->disk_overdraft_bytes >= room.reserve_bytes / SHARES_OF_RESERVE))
		return false;
	shortage->disk_overdraft_bytes += bytes;
	return true;
}

void shortage_await_disk(struct shortage *shortage)
{
	shortage->disk_credit_bytes = 0;
	pause_among(&shortage->disk_waiters);
}
