#include "agent/shortage.h"

#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>

#include "agent/admission.h"
#include "agent/control.h"
#include "agent/pressure.h"
#include "agent/registry.h"
#include "agent/store.h"
#include "agent/thread.h"
#include "base/clock.h"
#include "base/disk_room.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/units.h"

#define POLL_MS 250
#define POLLS_PER_CALM_CENSUS 20
/* Cache is taken back while less than this many reserves are free, beyond what a start needs. */
#define TIGHT_RESERVES 3
/* How long after a trim, or after some memory has come back, more may still come. */
#define HOPE_MS 8000
#define BALLAST_PATH HOST_STATE_FOLDER "/ballast"
#define BALLAST_BYTES (8 * MIB)
#define BALLAST_SLICE_BYTES (64 * KIB)

/* Guards is_watching and the ballast's size. No other lock is taken under it but admission's. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool is_watching;
static atomic_bool lacks_ballast = true;
static atomic_uint_least64_t hope_ms;
static atomic_bool is_ending_one;
static struct pressure pressure; /* the watcher's */

static uint64_t free_bytes(void)
{
	struct alcove_host_info info;
	struct error ignored;

	return host_read_info(&info, &ignored) ? UINT64_MAX : info.pool_free_bytes;
}

/* Takes no zone's lock, since whoever holds that may be waiting for memory. */
static void trim(const struct labelled_zone *seen)
{
	scoped_zone_list struct zone_list list = registry_list();
	struct error ignored;

	hope_ms = clock_monotonic_ms() + HOPE_MS;
	for (size_t i = 0; i < list.count; i++) {
		if (strncmp(list.items[i].zone->id, seen->id_prefix, LABEL_ID_LENGTH) != 0)
			continue;

		scoped_fd int folder = store_open_folder(list.items[i].zone, &ignored);
		scoped_fd int answer = vmm_send(folder, &(struct vmm_request){.verb = VMM_TRIM}, -1,
						NULL, &ignored);
	}
}

static void end_if_waiting(const char *id_prefix)
{
	struct error error;
	struct vmm_reply reply = {.waits = VMM_WAITS_FOR_MEMORY};
	scoped_zone struct zone *zone = registry_acquire(id_prefix, &error);

	/* A VMM that does not answer is waiting for a page itself. */
	if (!zone || (control_call(zone, &(struct vmm_request){.verb = VMM_STATUS}, -1, NULL,
				   &reply, &error) &&
		      error.code != ETIMEDOUT))
		return;
	if ((reply.waits & VMM_WAITS_FOR_MEMORY) &&
	    control_end(zone, VMM_REASON_HOST_MEMORY, VMM_URGENT, &error))
		warnx("%s", error.message);
}

static void *end_cause(void *id_prefix)
{
	end_if_waiting(id_prefix);
	free(id_prefix);
	is_ending_one = false;
	return NULL;
}

static void respond(uint64_t free_now)
{
	scoped_census struct census census = census_take();
	const struct labelled_zone *cause =
		pressure_respond(&pressure, &census, free_now, clock_monotonic_ms(), trim);
	struct error ignored;

	if (!cause || atomic_exchange(&is_ending_one, true))
		return;

	char *id_prefix = memory_printf("%s", cause->id_prefix);

	if (thread_start(end_cause, id_prefix, &ignored))
		end_cause(id_prefix);
}

static void note_calm(void)
{
	scoped_census struct census census = census_take();

	pressure_note_calm(&pressure, &census, clock_monotonic_ms());
}

static bool could_run_short(void)
{
	uint64_t promised_bytes = admission_committed_bytes();

	return promised_bytes && free_bytes() < promised_bytes + pressure.tight_bytes;
}

static bool goes_on_watching(void)
{
	pthread_mutex_lock(&lock);

	bool goes_on = is_watching = could_run_short();

	pthread_mutex_unlock(&lock);
	return goes_on;
}

static void *watch(void *unused)
{
	uint64_t reserve_bytes = ALCOVE_RESERVE_BYTES(pressure.pool_bytes), before = UINT64_MAX;

	note_calm();
	for (unsigned int polls = 1; goes_on_watching(); polls++) {
		uint64_t free_now = free_bytes();

		if (free_now < reserve_bytes && before >= reserve_bytes)
			warnx("the memory for zones has run out, so those that grow must wait");
		if (free_now > before)
			hope_ms = clock_monotonic_ms() + HOPE_MS;
		if (free_now < pressure.tight_bytes)
			respond(free_now);
		else if (polls % POLLS_PER_CALM_CENSUS == 0)
			note_calm();
		before = free_now;
		poll(NULL, 0, POLL_MS);
	}
	return unused;
}

void shortage_watch(void)
{
	struct error error;

	pthread_mutex_lock(&lock);
	if (!is_watching && could_run_short()) {
		is_watching = !thread_start(watch, NULL, &error);
		if (!is_watching)
			warnx("cannot watch the pool: %s", error.message);
	}
	pthread_mutex_unlock(&lock);
}

void shortage_await_memory(void)
{
	uint64_t needed_bytes = admission_needed_bytes(pressure.pool_bytes, &host.settings);

	/* The first pause lets the watcher see what this has seen. */
	for (bool is_first = true;
	     free_bytes() < needed_bytes && (is_first || clock_monotonic_ms() < hope_ms);
	     is_first = false)
		poll(NULL, 0, 2 * POLL_MS);
}

/* A slice at a time, since whoever filled the disk may take what the record leaves. */
static bool drop_ballast(void)
{
	struct stat file;

	/* Other things than a full disk say ENOSPC too. */
	if (disk_room_measure(host.zones_fd).free_bytes > BALLAST_BYTES)
		return false;
	pthread_mutex_lock(&lock);

	bool has_dropped =
		!stat(BALLAST_PATH, &file) && file.st_size &&
		!truncate(BALLAST_PATH, MAX(file.st_size - (off_t)BALLAST_SLICE_BYTES, 0));

	lacks_ballast = true;
	pthread_mutex_unlock(&lock);
	/* ext4 hands freed blocks out again only after a commit. */
	if (has_dropped) {
		scoped_fd int fd = open(BALLAST_PATH, O_WRONLY | O_CLOEXEC);

		fsync(fd);
	}
	return has_dropped;
}

static void take_on_ballast(void)
{
	scoped_fd int fd = open(BALLAST_PATH, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

	pthread_mutex_lock(&lock);
	lacks_ballast = fd < 0 || (fallocate(fd, 0, 0, BALLAST_BYTES) && errno == ENOSPC);
	pthread_mutex_unlock(&lock);
}

int shortage_check_disk(struct error *error)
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

void shortage_start(void)
{
	struct alcove_host_info info = {0};
	struct error ignored;

	host_read_info(&info, &ignored);
	pressure.pool_bytes = info.pool_bytes;
	pressure.tight_bytes = admission_needed_bytes(info.pool_bytes, &host.settings) +
			       TIGHT_RESERVES * ALCOVE_RESERVE_BYTES(info.pool_bytes);
	pressure.wait_ms = host.settings.memory_wait_ms;
	file_make_room = drop_ballast;
	shortage_check_disk(&ignored);
}
