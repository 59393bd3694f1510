#include "agent/shutdown.h"

#include <err.h>
#include <semaphore.h>
#include <string.h>

#include "agent/admission.h"
#include "agent/control.h"
#include "agent/registry.h"
#include "agent/run.h"
#include "agent/thread.h"
#include "base/memory.h"
#include "base/scope.h"

struct stopping {
	struct zone *zone;
	sem_t *done;
	bool has_failed;
	struct error error;
};

static void stop_until_next_boot(struct stopping *stopping)
{
	struct zone *zone = stopping->zone;
	bool was_live = status_is_live(&zone->status);

	zone->holds++;
	stopping->has_failed = control_stop_for_shutdown(zone, &stopping->error);
	zone->holds--;
	if (!was_live || zone->is_removed)
		return;
	/* Stored and not scheduled, so that it is the next agent that acts on it. */
	if (!zone->status.is_stopped_by_user &&
	    strcmp(json_string(zone->config, "restart", "no"), "no") != 0) {
		zone->status.is_restarting = true;
		zone->status.backoff_ms = 0;
		run_commit_status(zone);
	}
	run_auto_remove(zone);
}

static void *stop_one(void *argument)
{
	struct stopping *stopping = argument;

	pthread_mutex_lock(&stopping->zone->lock);
	stop_until_next_boot(stopping);
	pthread_mutex_unlock(&stopping->zone->lock);
	sem_post(stopping->done);
	return NULL;
}

int shutdown_zones(struct error *error)
{
	admission_close();

	scoped_zone_list struct zone_list list = registry_list();
	scoped_memory struct stopping *all = memory_zeroed((list.count + 1) * sizeof(*all));
	int result = 0;
	sem_t done;

	sem_init(&done, 0, 0);
	for (size_t i = 0; i < list.count; i++) {
		all[i] = (struct stopping){.zone = list.items[i].zone, .done = &done};
		if (thread_start(stop_one, &all[i], error))
			stop_one(&all[i]);
	}
	for (size_t i = 0; i < list.count; i++)
		(void)TEMP_FAILURE_RETRY(sem_wait(&done));
	sem_destroy(&done);
	for (size_t i = 0; i < list.count; i++) {
		if (!all[i].has_failed)
			continue;
		warnx("%s", all[i].error.message);
		*error = all[i].error;
		result = -1;
	}
	return result;
}
