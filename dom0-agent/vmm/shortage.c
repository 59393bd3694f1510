#include "vmm/shortage.h"

#include <alcove/driver.h>
#include <sys/ioctl.h>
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

static struct alcove_zone_info measure_zone(const struct shortage *shortage)
{
	struct alcove_zone_info zone = {0};

	(void)ioctl(shortage->zone_fd, ALCOVE_IOCTL_ZONE_INFO, &zone);
	return zone;
}

bool shortage_is_pool_nearly_dry(const struct shortage *shortage)
{
	return measure_zone(shortage).shortages & ALCOVE_SHORT_NEARLY_DRY;
}

/* A zone may be hostile while it ends too, so of the last of the reserve it gets only a little. */
uint32_t shortage_await_memory(struct shortage *shortage, bool is_pool_dry)
{
	if (!is_pool_dry && ((shortage->is_ending && !shortage_is_pool_nearly_dry(shortage)) ||
			     (shortage->forgivable > 0 && shortage->forgivable-- > 0)))
		return ALCOVE_RUN_FORGIVE;
	pause_among(&shortage->memory_waiters);
	return 0;
}

/* Only growth counts, so that an overdrawn zone can always flush what it holds. */
bool shortage_allows_touch(struct shortage *shortage, size_t bytes)
{
	if (atomic_fetch_sub(&shortage->touch_credit_bytes, bytes) >= (int64_t)bytes)
		return true;

	struct alcove_zone_info zone = measure_zone(shortage);

	if (!(zone.shortages & ALCOVE_SHORT_OVERDRAWN))
		shortage->ceiling_bytes = 0;
	else if (!shortage->ceiling_bytes)
		shortage->ceiling_bytes = zone.resident_bytes + SHORTAGE_STEP_BYTES;
	else if (zone.resident_bytes > shortage->ceiling_bytes)
		return false;
	shortage->touch_credit_bytes = SHORTAGE_STEP_BYTES - (int64_t)bytes;
	return true;
}

void shortage_await_touch(struct shortage *shortage)
{
	if (shortage_await_memory(shortage, false))
		shortage->ceiling_bytes = 0;
}

void shortage_begin_ending(struct shortage *shortage)
{
	shortage->forgivable = OVERDRAFTS_PER_TRIM;
	shortage->is_ending = true;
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
