/*
 * A run's slot, and with it a promise of memory. A thread watches the pool, closely while zones
 * could use it up, and does what host/pressure.h decides.
 */
#include <err.h>
#include <poll.h>
#include <sys/param.h>

#include "agent/features/holding.h"
#include "agent/host/admission.h"
#include "agent/host/host.h"
#include "agent/host/pressure.h"
#include "agent/host/threads.h"
#include "agent/zone/control.h"
#include "agent/zone/zones.h"
#include "base/clock.h"
#include "base/scope.h"

#define POLL_MS 250
/* dom0 can take free memory for itself at any time. */
#define GLANCE_SECONDS 5
#define POLLS_PER_CALM_CENSUS 20
/* Cache is taken back while less than this many reserves are free, beyond what a start needs. */
#define TIGHT_RESERVES 3
/* How long after a trim, or after some memory has come back, more may still come. */
#define HOPE_MS 8000
/* dom0's own use comes and goes, and could keep that hope alive for ever. */
#define MAX_START_WAIT_MS 60000

/* Guards is_watching. No other lock is taken under it but admission's. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t run_began = PTHREAD_COND_INITIALIZER;
static bool is_watching;
static atomic_uint_least64_t hope_ms;
static atomic_bool is_ending_one;
static struct pressure pressure; /* the watcher's, but for its first three members */
static pthread_once_t once = PTHREAD_ONCE_INIT;

static void measure_pool(void)
{
	struct alcove_host_info info = {0};
	struct error ignored;

	host_read_info(&info, &ignored);
	pressure.pool_bytes = info.pool_bytes;
	pressure.tight_bytes = admission_needed_bytes(info.pool_bytes, &host.settings) +
			       TIGHT_RESERVES * ALCOVE_RESERVE_BYTES(info.pool_bytes);
	pressure.wait_ms = host.settings.memory_wait_ms;
}

static uint64_t free_bytes(void)
{
	struct alcove_host_info info;
	struct error ignored;

	return host_read_info(&info, &ignored) ? UINT64_MAX : info.pool_free_bytes;
}

/* Takes no zone's lock, since whoever holds that may be waiting for memory. */
static void trim(const struct labelled_zone *seen)
{
	scoped_zone_list struct zone_list list = zones_list();
	struct error ignored;

	hope_ms = clock_monotonic_ms() + HOPE_MS;
	for (size_t i = 0; i < list.count; i++)
		if (!strncmp(list.items[i].zone->id, seen->id_prefix, LABEL_ID_LENGTH))
			scope_close(&(int){control_send(list.items[i].zone,
							&(struct vmm_request){.verb = VMM_TRIM}, -1,
							NULL, &ignored)});
}

static void end_if_waiting(const char *id_prefix)
{
	struct error error;
	struct vmm_reply reply = {.waits = VMM_WAITS_FOR_MEMORY};
	scoped_zone struct zone *zone = zones_acquire(id_prefix, &error);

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

static void watch_closely(void)
{
	uint64_t reserve_bytes = ALCOVE_RESERVE_BYTES(pressure.pool_bytes), before = UINT64_MAX;

	note_calm();
	for (unsigned int polls = 1; could_run_short(); polls++) {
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
}

static _Noreturn void *watch(void *unused)
{
	(void)unused;
	for (;;) {
		pthread_mutex_lock(&lock);
		while (!could_run_short()) {
			struct timespec until;

			clock_gettime(CLOCK_MONOTONIC, &until);
			until.tv_sec += GLANCE_SECONDS;
			pthread_cond_clockwait(&run_began, &lock, CLOCK_MONOTONIC, &until);
		}
		pthread_mutex_unlock(&lock);
		watch_closely();
	}
}

static void watch_if_needed(void)
{
	struct error error;

	pthread_once(&once, measure_pool);
	pthread_mutex_lock(&lock);
	is_watching = is_watching || !thread_start(watch, NULL, &error);
	if (!is_watching)
		warnx("cannot watch the pool: %s", error.message);
	if (could_run_short())
		pthread_cond_signal(&run_began);
	pthread_mutex_unlock(&lock);
}

/* Waits for as long as cache is on its way back to the pool. */
static void await_memory(const struct zone *zone, struct zone_size size, bool is_for_copy)
{
	(void)zone, (void)size, (void)is_for_copy;
	pthread_once(&once, measure_pool);

	uint64_t needed_bytes = admission_needed_bytes(pressure.pool_bytes, &host.settings);
	uint64_t deadline_ms = clock_monotonic_ms() + MAX_START_WAIT_MS;

	/* The first pause lets the watcher see what this has seen. */
	for (bool is_first = true; free_bytes() < needed_bytes &&
				   (is_first || clock_monotonic_ms() < MIN(hope_ms, deadline_ms));
	     is_first = false)
		poll(NULL, 0, 2 * POLL_MS);
}

static int take_slot(struct launch *launch, struct error *error)
{
	struct run *run = &launch->zone->run;
	struct alcove_host_info info;

	if (host_read_info(&info, error) || (!run->is_for_copy && admission_check_disk(error)))
		return -1;
	run->slot = admission_enter(launch->size, &info, &host.settings, error);
	if (run->slot < 0)
		return -1;
	watch_if_needed();
	return 0;
}

static void adopt_slot(struct zone *zone, const struct labelled_zone *seen)
{
	zone->run.slot = seen->slot;
	admission_resume(seen->slot, seen->memory_bytes);
	watch_if_needed();
}

static void release_slot(struct zone *zone)
{
	if (zone->run.slot >= 0)
		admission_leave(zone->run.slot);
	zone->run.slot = -1;
}

const struct holding slot_holding = {
	.serves_copies = true,
	.await = await_memory,
	.acquire = take_slot,
	.adopt = adopt_slot,
	.release = release_slot,
};
