#include "agent/control.h"

#include <signal.h>
#include <sys/pidfd.h>

#include "agent/cgroup.h"
#include "agent/events.h"
#include "agent/names.h"
#include "agent/run.h"
#include "agent/store.h"
#include "agent/workload.h"
#include "lib/scope.h"

#define DEFAULT_GRACE_SECONDS 10
/* For init to drain the output and flush the disk after SIGKILL. */
#define FLUSH_TIMEOUT_MS 10000
/* For a VMM to tell its clients, before it is killed. */
#define FAREWELL_TIMEOUT_MS 1000
#define INIT_TIMEOUT_MS 60000
#define TEAR_DOWN_TIMEOUT_MS 60000

static int refuse_stopped(const struct zone *zone, struct error *error)
{
	return error_set(error, EBUSY, "zone %s is not running; start it with 'alcove start %s'",
			 zone->name, zone->name);
}

int control_require_live(const struct zone *zone, struct error *error)
{
	return status_is_live(&zone->status) ? 0 : refuse_stopped(zone, error);
}

int control_require_running(const struct zone *zone, struct error *error)
{
	if (zone->status.state == ZONE_PAUSED)
		return error_set(error, EBUSY,
				 "zone %s is paused; resume it with 'alcove unpause %s'",
				 zone->name, zone->name);
	return control_require_live(zone, error);
}

static int send_request(const struct zone *zone, const struct vmm_request *request, int stream_fd,
			const struct spec *spec, struct error *error)
{
	scoped_fd int folder = store_open_folder(zone, error);

	return folder < 0 ? -1 : vmm_send(folder, request, stream_fd, spec, error);
}

int control_call(struct zone *zone, const struct vmm_request *request, int stream_fd,
		 const struct spec *spec, struct vmm_reply *reply, struct error *error)
{
	scoped_fd int answer = send_request(zone, request, stream_fd, spec, error);
	bool awaits_init = request->verb == VMM_ADJUST || (request->flags & VMM_AWAIT_START);
	int result = -1;

	if (answer >= 0) {
		pthread_mutex_unlock(&zone->lock);
		result = vmm_receive(answer, awaits_init ? INIT_TIMEOUT_MS : CONTROL_VMM_TIMEOUT_MS,
				     reply, error);
		pthread_mutex_lock(&zone->lock);
	}
	/* To a client, ESRCH would mean that there is no such zone. */
	if (result && error->code == ESRCH)
		error->code = EBUSY;
	return result;
}

int control_signal(struct zone *zone, uint32_t process, int signal, struct error *error)
{
	struct vmm_request request = {
		.verb = VMM_SIGNAL, .process = process, .signal = (uint32_t)signal};
	struct vmm_reply reply;

	return control_call(zone, &request, -1, NULL, &reply, error);
}

static bool is_still_active(const struct zone *zone, uint64_t serial)
{
	return zone->run.is_active && zone->run.serial == serial;
}

int control_set_paused(struct zone *zone, bool is_paused, struct error *error)
{
	struct vmm_request request = {.verb = is_paused ? VMM_PAUSE : VMM_UNPAUSE};
	uint64_t serial = zone->run.serial;
	struct vmm_reply reply;

	if (control_require_live(zone, error))
		return -1;
	if (zone->is_switching)
		return error_set(error, EBUSY, "zone %s is being paused or resumed; try again",
				 zone->name);
	if ((zone->status.state == ZONE_PAUSED) == is_paused)
		return error_set(error, EBUSY, "zone %s is %s paused", zone->name,
				 is_paused ? "already" : "not");
	zone->is_switching = true;

	int result = control_call(zone, &request, -1, NULL, &reply, error);

	zone->is_switching = false;
	if (result || !is_still_active(zone, serial))
		return result;
	zone->status.state = is_paused ? ZONE_PAUSED : ZONE_RUNNING;
	run_commit_status(zone);
	events_emit(zone, is_paused ? VIR_DOMAIN_EVENT_SUSPENDED : VIR_DOMAIN_EVENT_RESUMED);
	return 0;
}

void control_note_user_stop(struct zone *zone)
{
	struct zone_status *status = &zone->status;
	bool has_policy = json_get(zone->config, "restart");

	if (!status_is_live(status) && !status->is_restarting)
		return;
	status->is_stopped_by_user = true;
	status->is_restarting = false;
	if (has_policy)
		run_commit_status(zone);
}

/* Returns whether the run is over. A signal that cannot be sent only brings the next step on. */
static bool ends_by_signal(struct zone *zone, uint64_t serial, int signal, int timeout_ms)
{
	struct error error;

	if (is_still_active(zone, serial) &&
	    control_signal(zone, ALCOVE_MAIN_PROCESS, signal, &error) && error.code == ETIMEDOUT)
		timeout_ms = 0;
	if (is_still_active(zone, serial) && zone->status.state == ZONE_PAUSED)
		control_set_paused(zone, false, &error);
	return !is_still_active(zone, serial) ||
	       !zone_await_end(zone, -1, timeout_ms, NULL, &error);
}

/* A small fraction of a CPU would drag out the end. */
static void lift_cpu_limit(const struct zone *zone)
{
	struct error ignored;

	cgroup_limit_cpus(zone->cgroup, config_size(zone->config).vcpus, &ignored);
}

int control_stop(struct zone *zone, int signal, int grace_ms, struct error *error)
{
	uint64_t serial = zone->run.serial;

	if (signal != SIGKILL && ends_by_signal(zone, serial, signal, grace_ms))
		return 0;
	lift_cpu_limit(zone);
	if (ends_by_signal(zone, serial, SIGKILL, FLUSH_TIMEOUT_MS))
		return 0;
	return control_destroy(zone, error);
}

int control_stop_politely(struct zone *zone, const cJSON *params, struct error *error)
{
	const char *name = json_string(params, "signal", NULL);
	int signal = name ? names_signal(name, error)
			  : workload_stop_signal(zone->config, json_get(zone->image, "config"));
	int64_t seconds =
		json_integer(params, "timeout",
			     json_integer(zone->config, "stop_timeout", DEFAULT_GRACE_SECONDS));

	control_note_user_stop(zone);
	if (!status_is_live(&zone->status))
		return 0;
	return control_stop(zone, signal, seconds < 0 ? -1 : (int)seconds * 1000, error);
}

int control_destroy(struct zone *zone, struct error *error)
{
	if (!zone->run.is_active)
		return 0;
	zone->run.is_doomed = true;
	lift_cpu_limit(zone);

	scoped_fd int answer =
		send_request(zone, &(struct vmm_request){.verb = VMM_DESTROY}, -1, NULL, error);

	if (!zone_await_end(zone, -1, FAREWELL_TIMEOUT_MS, NULL, error))
		return 0;
	pidfd_send_signal(zone->run.pidfd, SIGKILL, NULL, 0);
	return zone_await_end(zone, -1, TEAR_DOWN_TIMEOUT_MS, NULL, error);
}
