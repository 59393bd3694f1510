#include "agent/host/admission.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/stat.h>

#include "agent/host/host.h"
#include "base/disk_room.h"
#include "base/file.h"
#include "base/scope.h"

#define BALLAST_NAME "ballast"
#define BALLAST_BYTES (8 * MIB)
#define BALLAST_SLICE_BYTES (64 * KIB)

/* Guards the ballast's size. No other lock is taken under it. */
static pthread_mutex_t ballast_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool lacks_ballast = true;

/* Guards what follows. No other lock is taken under it. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t slot_bytes[ALCOVE_MAX_ZONES]; /* 0: free */
static uint64_t committed_bytes;
static bool is_closed;

int admission_check_size(struct zone_size size, const struct alcove_host_info *info,
			 struct error *error)
{
	if (size.vcpus > info->cpus)
		return error_set(error, EINVAL,
				 "the zone asks for %g CPUs, but this host has %u; lower --cpus",
				 size.cpus, info->cpus);
	if (size.memory_bytes > info->pool_bytes)
		return error_set(
			error, EINVAL,
			"the zone asks for %s of memory, but this host has %s for zones; lower --memory",
			units_format_size(size.memory_bytes).text,
			units_format_size(info->pool_bytes).text);
	return 0;
}

uint64_t admission_needed_bytes(uint64_t pool_bytes, const struct settings *settings)
{
	return ALCOVE_RESERVE_BYTES(pool_bytes) + settings->memory_reserve_bytes;
}

static int check_room(uint64_t memory_bytes, const struct alcove_host_info *info,
		      const struct settings *settings, struct error *error)
{
	uint64_t limit_bytes = (uint64_t)((double)info->pool_bytes * settings->memory_overcommit);
	uint64_t needed_bytes = admission_needed_bytes(info->pool_bytes, settings);

	if (is_closed)
		return error_set(error, ENOMEM,
				 "the host is shutting down; if it is not, restart the agent");
	if (info->pool_free_bytes < needed_bytes)
		return error_set(
			error, ENOMEM,
			"the host is full: %s of memory is free, and a start needs %s; stop a zone, or lower memory_reserve in " SETTINGS_PATH,
			units_format_size(info->pool_free_bytes).text,
			units_format_size(needed_bytes).text);
	if (committed_bytes + memory_bytes > limit_bytes)
		return error_set(
			error, ENOMEM,
			"the host is full: running zones are promised %s of the %s allowed, and this one asks for %s; stop a zone, lower --memory, or raise memory_overcommit in " SETTINGS_PATH,
			units_format_size(committed_bytes).text,
			units_format_size(limit_bytes).text, units_format_size(memory_bytes).text);
	return 0;
}

static void fill_slot(int slot, uint64_t memory_bytes)
{
	committed_bytes += memory_bytes - slot_bytes[slot];
	slot_bytes[slot] = memory_bytes;
}

static int take_slot(uint64_t memory_bytes, struct error *error)
{
	for (int slot = 0; slot < ALCOVE_MAX_ZONES; slot++) {
		if (!slot_bytes[slot]) {
			fill_slot(slot, memory_bytes);
			return slot;
		}
	}
	return error_set(error, ENOMEM, "the host is full: %d zones are running; stop one",
			 ALCOVE_MAX_ZONES);
}

int admission_enter(struct zone_size size, const struct alcove_host_info *info,
		    const struct settings *settings, struct error *error)
{
	int slot = -1;

	if (admission_check_size(size, info, error))
		return -1;
	pthread_mutex_lock(&lock);
	if (!check_room(size.memory_bytes, info, settings, error))
		slot = take_slot(size.memory_bytes, error);
	pthread_mutex_unlock(&lock);
	return slot;
}

void admission_resume(int slot, uint64_t memory_bytes)
{
	pthread_mutex_lock(&lock);
	fill_slot(slot, memory_bytes);
	pthread_mutex_unlock(&lock);
}

void admission_leave(int slot)
{
	admission_resume(slot, 0);
}

void admission_close(void)
{
	pthread_mutex_lock(&lock);
	is_closed = true;
	pthread_mutex_unlock(&lock);
}

uint64_t admission_committed_bytes(void)
{
	pthread_mutex_lock(&lock);

	uint64_t bytes = committed_bytes;

	pthread_mutex_unlock(&lock);
	return bytes;
}

/* A slice at a time, since whoever filled the disk may take what the record leaves. */
static bool drop_ballast(void)
{
	scoped_memory char *path = host_state_path(BALLAST_NAME);
	struct stat file;

	/* Other things than a full disk say ENOSPC too. */
	if (disk_room_measure(host.zones_fd).free_bytes > BALLAST_BYTES)
		return false;
	pthread_mutex_lock(&ballast_lock);

	bool has_dropped = !stat(path, &file) && file.st_size &&
			   !truncate(path, MAX(file.st_size - (off_t)BALLAST_SLICE_BYTES, 0));

	lacks_ballast = true;
	pthread_mutex_unlock(&ballast_lock);
	/* ext4 hands freed blocks out again only after a commit. */
	if (has_dropped) {
		scoped_fd int fd = open(path, O_WRONLY | O_CLOEXEC);

		fsync(fd);
	}
	return has_dropped;
}

static void take_on_ballast(void)
{
	scoped_memory char *path = host_state_path(BALLAST_NAME);
	scoped_fd int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

	pthread_mutex_lock(&ballast_lock);
	lacks_ballast = fd < 0 || (fallocate(fd, 0, 0, BALLAST_BYTES) && errno == ENOSPC);
	pthread_mutex_unlock(&ballast_lock);
}

int admission_check_disk(struct error *error)
{
	struct disk_room room = disk_room_measure(host.zones_fd);

	if (room.free_bytes < room.reserve_bytes)
		return error_set(error, ENOMEM,
				 "the host is full: %s is free in " HOST_STATE_FOLDER
				 ", and a start needs %s; remove zones, volumes or images",
				 units_format_size(room.free_bytes).text,
				 units_format_size(room.reserve_bytes).text);
	if (lacks_ballast)
		take_on_ballast();
	return 0;
}

void admission_start(void)
{
	struct error ignored;

	file_make_room = drop_ballast;
	admission_check_disk(&ignored);
}
