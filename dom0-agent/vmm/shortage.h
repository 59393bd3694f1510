/*
 * What a zone does while the host is short of memory or of disk: it waits, in the thread of the
 * vCPU or the disk that wanted more, and so loses nothing. Each zone may go a little into the
 * host's reserves, which lets a quiet one run on beside the one that grows; one that is ending may
 * go further.
 */
#ifndef ALCOVE_VMM_SHORTAGE_H
#define ALCOVE_VMM_SHORTAGE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define SHORTAGE_STEP_BYTES (2U << 20)

struct shortage {
	int zone_fd;
	atomic_bool is_ending;
	/* Threads that wait. */
	atomic_uint memory_waiters, disk_waiters;
	atomic_int forgivable; /* overdrafts of memory */
	bool waited_at_last_trim;
	atomic_int_least64_t
		touch_credit_bytes;	     /* to be touched before the zone is measured again */
	atomic_uint_least64_t ceiling_bytes; /* of an overdrawn zone; otherwise 0 */
	atomic_int_least64_t disk_credit_bytes; /* to be written before room is measured again */
	atomic_uint_least64_t disk_overdraft_bytes;
};

/* After ALCOVE_EXIT_OVERDRAWN or _NO_MEMORY. Returns the flags with which to run the vCPU again. */
uint32_t shortage_await_memory(struct shortage *shortage, bool is_pool_dry);

/* Then a thread that touches a new page of the zone may be waiting in the driver, unseen. */
bool shortage_is_pool_nearly_dry(const struct shortage *shortage);

/*
 * The hypervisor stops only an overdrawn zone's vCPUs, and its disks could go on filling new pages.
 * Whether one may touch that much of its memory now, which is at most SHORTAGE_STEP_BYTES.
 */
bool shortage_allows_touch(struct shortage *shortage, size_t bytes);

/* One pause between two tries of that. */
void shortage_await_touch(struct shortage *shortage);

void shortage_begin_ending(struct shortage *shortage);

/* The zone has been told to give back its cache, for which it needs a few pages. */
void shortage_allow_trim(struct shortage *shortage);

/* Whether the zone may write that part of the file now. */
bool shortage_allows_write(struct shortage *shortage, int fd, off_t offset, size_t bytes);

/* One pause between two tries. */
void shortage_await_disk(struct shortage *shortage);

#endif
