/*
 * --idle-suspend. A zone is idle while it has no client, sends nothing to its network and uses
 * next to no CPU. It is suspended only if it has no open connection either, which that would cut.
 */
#include <err.h>
#include <poll.h>
#include <sys/param.h>
#include <sys/timerfd.h>

#include "agent/features/holding.h"
#include "agent/features/network/door.h"
#include "agent/features/network/network.h"
#include "agent/features/network/networks.h"
#include "agent/features/network/ports.h"
#include "agent/host/cgroup.h"
#include "agent/lifecycle/suspension.h"
#include "agent/zone/control.h"
#include "base/clock.h"
#include "base/scope.h"

#define LOOKS_PER_DURATION 4
#define MIN_LOOK_MS 100
#define MAX_LOOK_MS 15000
#define BUSY_PERCENT 5 /* of one CPU */
#define RETRY_MS 2000

static void look(const struct zone_task *task);

static void look_later(struct zone *zone)
{
	uint64_t pause_ms = MAX(
		MIN(zone->config->idle_suspend_ms / LOOKS_PER_DURATION, MAX_LOOK_MS), MIN_LOOK_MS);
	struct itimerspec pause = {.it_value = clock_timespec(pause_ms * NS_PER_MS)};
	scoped_fd int timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
	struct error error;

	if (timerfd_settime(timer, 0, &pause, NULL) || zone_defer(zone, &timer, look, 0, &error))
		warnx("zone %s will not be suspended: the agent cannot set a timer", zone->name);
}

/* Since the last look, which was so long ago. */
static bool was_busy(struct zone *zone, uint64_t elapsed_ms)
{
	struct idleness *idle = &zone->run.idle;
	int64_t cpu_us = cgroup_cpu_usage_us(zone->cgroup);
	struct vmm_reply reply;
	struct error ignored;

	if (zone->run.is_still || zone->status.state != ZONE_RUNNING ||
	    control_call(zone, &(struct vmm_request){.verb = VMM_STATUS}, -1, NULL, &reply,
			 &ignored))
		return true;

	bool is_busy = reply.clients || reply.activity != idle->activity ||
		       (uint64_t)(cpu_us - idle->cpu_us) * 100 > elapsed_ms * 1000 * BUSY_PERCENT;

	idle->activity = reply.activity;
	idle->cpu_us = cpu_us;
	return is_busy;
}

static void suspend(struct zone *zone)
{
	struct error error;
	scoped_fd int gateway = network_connect(zone);

	if (ports_park(zone, gateway) && suspension_begin(zone, VMM_IF_ALONE, &error) &&
	    error.code != EBUSY)
		warnx("%s", error.message);
	if (zone_has_run(zone) || zone->status.state != ZONE_SUSPENDED)
		ports_unpark(zone);
}

static void look(const struct zone_task *task)
{
	struct zone *zone = task->zone;
	uint64_t now_ms = clock_monotonic_ms();

	if (!zone_run_goes_on(zone, task->serial))
		return;
	/* What its health check causes is taken out of the counts only afterwards. */
	if (zone->run.is_probing) {
		look_later(zone);
		return;
	}

	bool is_busy = was_busy(zone, now_ms - task->began_ms);

	if (!zone_run_goes_on(zone, task->serial))
		return;
	if (is_busy || !zone->run.idle.since_ms) {
		zone->run.idle.since_ms = now_ms;
	} else if (now_ms - zone->run.idle.since_ms >= zone->config->idle_suspend_ms) {
		zone->run.idle.since_ms = now_ms;
		suspend(zone);
	}
	if (zone_run_goes_on(zone, task->serial))
		look_later(zone);
}

static void adopt(struct zone *zone, const struct labelled_zone *seen)
{
	(void)seen;
	if (zone->config->idle_suspend_ms)
		look_later(zone);
}

static void begin(struct launch *launch)
{
	adopt(launch->zone, NULL);
}

static bool still_rests(const struct zone_task *task)
{
	return task->zone->status.state == ZONE_SUSPENDED && task->zone->run.serial == task->serial;
}

/* The connection waits in its port's backlog, for the next gateway. */
static void wake(const struct zone_task *task)
{
	struct zone *zone = task->zone;
	struct error error;

	/* A zone that could not be resumed is tried at leisure. */
	if (still_rests(task) && zone->status.message[0]) {
		pthread_mutex_unlock(&zone->lock);
		poll(NULL, 0, RETRY_MS);
		pthread_mutex_lock(&zone->lock);
	}
	if (still_rests(task) && suspension_end(zone, -1, &error))
		warnx("zone %s cannot wake for a connection: %s", zone->name, error.message);
}

static void await_caller(struct zone *zone)
{
	struct error error;

	if (!zone->config->idle_suspend_ms ||
	    !(zone->config->publish.count || networks_door_of(zone->id)))
		return;

	scoped_fd int callers = ports_watch(zone, &error);

	if (callers < 0 || door_watch(zone, callers, &error) ||
	    zone_defer(zone, &callers, wake, 0, &error))
		warnx("zone %s will not wake for a connection: %s", zone->name, error.message);
}

const struct holding idle_holding = {
	.needs_config = true, .begin = begin, .adopt = adopt, .rest = await_caller};
