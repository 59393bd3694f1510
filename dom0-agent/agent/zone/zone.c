#include "agent/zone/zone.h"

#include <poll.h>
#include <stdio.h>
#include <sys/eventfd.h>

#include "agent/host/threads.h"
#include "agent/model/config.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/timestamp.h"

struct zone_waiter {
	int event_fd;
	bool is_woken;
	struct zone_status ending;
	struct zone_waiter *next;
};

static void take_names(struct zone *zone)
{
	(void)snprintf(zone->subject.name, sizeof(zone->subject.name), "%s", zone->config->name);
	zone->id = zone->subject.id;
	zone->name = zone->subject.name;
	zone->cgroup = zone->config->engine.cgroup ?: zone->id;
}

struct zone *zone_new(const char *id, struct zone_config *config, struct image image)
{
	struct zone *zone = memory_zeroed(sizeof(*zone));

	(void)snprintf(zone->subject.id, sizeof(zone->subject.id), "%s", id);
	zone->config = config;
	zone->image = image;
	zone->references = 1;
	zone->run.slot = -1;
	/* So that it is none that an earlier agent gave out. */
	zone->rulings.revision = timestamp_now();
	take_names(zone);
	pthread_mutex_init(&zone->lock, NULL);
	pthread_mutex_lock(&zone->lock);
	return zone;
}

struct zone *zone_reference(struct zone *zone)
{
	zone->references++;
	return zone;
}

void zone_unreference(struct zone *zone)
{
	if (--zone->references)
		return;
	pthread_mutex_destroy(&zone->lock);
	config_release(&(struct zone_config *){zone->config});
	for (size_t i = 0; i < zone->former_configs.count; i++)
		config_release(&zone->former_configs.each[i]);
	free(zone->former_configs.each);
	cJSON_Delete(zone->probes);
	cJSON_Delete(zone->image.document);
	free(zone->damage);
	free(zone);
}

void zone_release(struct zone **zone)
{
	if (!*zone)
		return;
	pthread_mutex_unlock(&(*zone)->lock);
	zone_unreference(*zone);
}

void zone_note_damage(struct zone *zone, const char *damage)
{
	scoped_memory char *earlier = zone->damage;

	zone->damage = memory_printf("%s%s%s", earlier ?: "", earlier ? "; " : "", damage);
}

void zone_guess(struct zone *zone, const char *key, cJSON *value)
{
	struct zone_config *config = zone->config;
	struct error ignored;

	config_amend(&config, key, value, &ignored);
	zone->config = config;
	take_names(zone);
}

void zone_replace_config(struct zone *zone, struct zone_config *config)
{
	zone->former_configs.each = memory_resize(
		zone->former_configs.each, (zone->former_configs.count + 1) * sizeof(void *));
	zone->former_configs.each[zone->former_configs.count++] = zone->config;
	zone->config = config;
}

int zone_require_config(const struct zone *zone, enum config_state worst, struct error *error)
{
	if (zone->config_state <= worst)
		return 0;
	return error_set(
		error, EBUSY,
		"zone %s is damaged (%s); mend that and restart the agent, or use 'alcove rm -f %s'",
		zone->name, zone->damage, zone->name);
}

bool zone_run_goes_on(const struct zone *zone, uint64_t serial)
{
	return zone_is_in_run(zone, serial) &&
	       poll(&(struct pollfd){.fd = zone->run.pidfd, .events = POLLIN}, 1, 0) == 0;
}

static void forget_waiter(struct zone *zone, const struct zone_waiter *waiter)
{
	struct zone_waiter **link = &zone->waiters;

	while (*link != waiter)
		link = &(*link)->next;
	*link = waiter->next;
}

static int await(struct zone *zone, bool is_over, int client_fd, int timeout_ms,
		 struct zone_status *ending, struct error *error)
{
	scoped_fd int event_fd = eventfd(0, EFD_CLOEXEC);
	struct zone_waiter waiter = {event_fd, is_over, zone->status, zone->waiters};
	struct pollfd wanted[] = {{.fd = event_fd, .events = POLLIN}, {.fd = client_fd}};

	if (event_fd < 0)
		return error_from_errno(error, "cannot wait for the zone");
	if (!waiter.is_woken) {
		zone->waiters = &waiter;
		pthread_mutex_unlock(&zone->lock);
		(void)TEMP_FAILURE_RETRY(poll(wanted, 2, timeout_ms));
		pthread_mutex_lock(&zone->lock);
		forget_waiter(zone, &waiter);
	}
	if (!waiter.is_woken && wanted[1].revents)
		return error_set(error, EPIPE, "the client has left");
	if (!waiter.is_woken)
		return error_set(error, ETIMEDOUT, "zone %s has not ended in time", zone->name);
	if (ending)
		*ending = waiter.ending;
	return 0;
}

int zone_await_end(struct zone *zone, int client_fd, int timeout_ms, struct zone_status *ending,
		   struct error *error)
{
	return await(zone, !zone_has_run(zone), client_fd, timeout_ms, ending, error);
}

int zone_await_change(struct zone *zone, int client_fd, struct zone_status *ending,
		      struct error *error)
{
	return await(zone, !status_has_workload(&zone->status), client_fd, -1, ending, error);
}

void zone_set_still(struct zone *zone, bool is_still)
{
	zone->run.is_still = is_still;
	pthread_cond_broadcast(&zone->stirred);
}

void zone_await_stir(struct zone *zone)
{
	while (zone->run.is_still)
		pthread_cond_wait(&zone->stirred, &zone->lock);
}

void zone_wake_waiters(struct zone *zone)
{
	for (struct zone_waiter *waiter = zone->waiters; waiter; waiter = waiter->next) {
		if (waiter->is_woken)
			continue;
		waiter->is_woken = true;
		waiter->ending = zone->status;
		eventfd_write(waiter->event_fd, 1);
	}
}

static void *carry_out(void *argument)
{
	scoped_memory struct zone_task *task = argument;
	scoped_zone struct zone *zone = task->zone;

	pthread_mutex_lock(&zone->lock);
	task->work(task);
	scope_close(&task->fd);
	return NULL;
}

int zone_defer(struct zone *zone, int *fd, void (*work)(const struct zone_task *task),
	       unsigned int failures, struct error *error)
{
	struct zone_task *task = memory_zeroed(sizeof(*task));

	*task = (struct zone_task){work,
				   failures,
				   zone_reference(zone),
				   zone->run.serial,
				   clock_monotonic_ms(),
				   fd ? *fd : -1};
	if (fd ? thread_start_when_readable(*fd, carry_out, task, error)
	       : thread_start(carry_out, task, error)) {
		/* Never the last: the caller has one. */
		zone->references--;
		free(task);
		return -1;
	}
	if (fd)
		*fd = -1;
	return 0;
}
