#include "agent/lifecycle/suspension.h"

#include <fcntl.h>
#include <stdio.h>

#include "agent/lifecycle/hold.h"
#include "agent/lifecycle/run.h"
#include "agent/model/config.h"
#include "agent/zone/store.h"
#include "base/file.h"
#include "base/scope.h"

#define DRAFT_NAME STORE_SUSPENDED_NAME ".new"

/* Whatever a zone with --rm has ever written is unsynced. */
static int sync_files(struct zone *zone, int folder, int state, struct error *error)
{
	scoped_fd int measured = openat(folder, STORE_MEASURED_NAME, O_RDONLY | O_CLOEXEC);

	pthread_mutex_unlock(&zone->lock);

	bool has_failed = config_is_disposable(zone->config)
				  ? syncfs(folder)
				  : fsync(state) || (measured >= 0 && fsync(measured));

	if (has_failed)
		error_from_errno(error, "cannot write its state");
	pthread_mutex_lock(&zone->lock);
	return -has_failed;
}

static int save_and_end(struct zone *zone, int folder, uint32_t flags, struct error *error)
{
	scoped_fd int state = file_create(folder, DRAFT_NAME, O_RDWR | O_EXCL);
	scoped_hold struct hold hold = {0};

	if (state < 0)
		return error_from_errno(error, "cannot make a file for its state");
	if (hold_take(&hold, zone, state, flags | VMM_WITH_MEMORY | VMM_SUSPENSION, error) ||
	    sync_files(zone, folder, state, error))
		return -1;
	if (!zone_run_goes_on(zone, hold.serial))
		return error_set(error, EBUSY, "it has ended");
	if (renameat(folder, DRAFT_NAME, folder, STORE_SUSPENDED_NAME) || fsync(folder))
		return error_from_errno(error, "cannot write its state");
	hold_end_run(&hold);
	if (config_is_disposable(zone->config))
		syncfs(folder);
	return 0;
}

int suspension_begin(struct zone *zone, uint32_t flags, struct error *error)
{
	zone_await_stir(zone);
	if (zone->status.state == ZONE_SUSPENDED)
		return error_set(error, EBUSY, "zone %s is already suspended", zone->name);

	scoped_fd int folder = store_open_folder(zone, error);

	unlinkat(folder, DRAFT_NAME, 0);
	if (folder >= 0 && !save_and_end(zone, folder, flags, error))
		return 0;
	unlinkat(folder, DRAFT_NAME, 0);
	return error_wrap(error, "cannot suspend %s", zone->name);
}

int suspension_end(struct zone *zone, int client_fd, struct error *error)
{
	for (zone_await_stir(zone); zone->status.state == ZONE_SUSPENDED; zone_await_stir(zone)) {
		struct start start = {START_FOR(client_fd)};

		if (run_await_turn(zone, &start, error))
			return -1;
		if (zone->status.state == ZONE_SUSPENDED &&
		    (run_begin(zone, &start, error) || run_await_start(zone, &start, error)))
			return -1;
	}
	return 0;
}

int suspension_attend(struct zone *zone, int client_fd, struct error *error)
{
	zone_await_stir(zone);
	return zone->config->idle_suspend_ms ? suspension_end(zone, client_fd, error) : 0;
}
