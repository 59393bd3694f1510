#include "agent/zone/control.h"

#include <signal.h>
#include <sys/pidfd.h>

#include "agent/host/cgroup.h"
#include "agent/host/host.h"
#include "agent/host/processes.h"
#include "agent/zone/events.h"
#include "agent/zone/store.h"
#include "base/clock.h"
#include "base/scope.h"

#define INIT_TIMEOUT_MS 60000
#define PROBE_INTERVAL_MS 2000
/* Then a VMM that neither answers nor moves a byte is taken for broken. */
#define SILENCE_MS 20000

static int refuse_stopped(const struct zone *zone, struct error *error)
{
	if (zone->status.state == ZONE_SUSPENDED)
		return error_set(error, EBUSY,
				 "zone %s is suspended; resume it with 'alcove resume %s'",
				 zone->name, zone->name);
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

int control_send(const struct zone *zone, const struct vmm_request *request, int stream_fd,
		 const struct spec *spec, struct error *error)
{
	scoped_fd int folder = store_open_folder(zone, error);

	return folder < 0 ? -1 : vmm_send(folder, request, stream_fd, spec, error);
}

int control_call(struct zone *zone, const struct vmm_request *request, int stream_fd,
		 const struct spec *spec, struct vmm_reply *reply, struct error *error)
{
	scoped_fd int answer = control_send(zone, request, stream_fd, spec, error);
	bool awaits_init = request->verb == VMM_ADJUST || (request->flags & VMM_AWAIT_START);
	int result = -1;

	if (answer >= 0) {
		pthread_mutex_unlock(&zone->lock);
		if (!awaits_init)
			processes_await_answer(answer);
		result = vmm_receive(answer, awaits_init ? INIT_TIMEOUT_MS : 0, reply, error);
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

int control_set_paused(struct zone *zone, bool is_paused, struct error *error)
{
	struct vmm_request request = {.verb = is_paused ? VMM_PAUSE : VMM_UNPAUSE};
	enum run_phase *phase = &zone->run.phase;
	uint64_t serial = zone->run.serial;
	struct vmm_reply reply;

	if (control_require_live(zone, error))
		return -1;
	if (*phase == (is_paused ? PHASE_PAUSED : PHASE_RUNNING))
		return error_set(error, EBUSY, "zone %s is %s paused", zone->name,
				 is_paused ? "already" : "not");
	if (!phase_step(phase, is_paused ? RUN_ASKS_PAUSE : RUN_ASKS_RESUME))
		return error_set(error, EBUSY, "zone %s is being %s; try again", zone->name,
				 *phase == PHASE_KILLED ? "destroyed" : "paused or resumed");

	int result = control_call(zone, &request, -1, NULL, &reply, error);

	if (zone->run.serial != serial ||
	    !phase_step(phase, result ? RUN_VMM_REFUSES : RUN_VMM_AGREES) || result)
		return result;
	zone->status.state = is_paused ? ZONE_PAUSED : ZONE_RUNNING;
	store_commit_status(zone);
	events_emit(zone, is_paused ? VIR_DOMAIN_EVENT_SUSPENDED : VIR_DOMAIN_EVENT_RESUMED);
	return 0;
}

void control_note_user_stop(struct zone *zone)
{
	struct zone_status *status = &zone->status;

	if (!status_has_workload(status) && !status->is_restarting)
		return;
	status->is_stopped_by_user = true;
	status->is_restarting = false;
	if (zone->config->restart != RESTART_NO)
		store_commit_status(zone);
}

/* A paused zone could not take it. */
static void signal_and_resume(struct zone *zone, uint64_t serial, int signal)
{
	struct error ignored;

	if (zone_is_in_run(zone, serial))
		control_signal(zone, ALCOVE_MAIN_PROCESS, signal, &ignored);
	if (zone_is_in_run(zone, serial) && zone->status.state == ZONE_PAUSED)
		control_set_paused(zone, false, &ignored);
}

static bool ends_within(struct zone *zone, uint64_t serial, int timeout_ms)
{
	struct error ignored;

	return !zone_is_in_run(zone, serial) ||
	       !zone_await_end(zone, -1, timeout_ms, NULL, &ignored);
}

/* A small fraction of a CPU would drag out the end. */
static void lift_cpu_limit(const struct zone *zone)
{
	struct error ignored;

	cgroup_limit_cpus(zone->cgroup, zone->config->size.vcpus, &ignored);
}

/* Then any thread of a VMM may be waiting for a page. */
static bool is_pool_dry(void)
{
	struct alcove_host_info info;
	struct error ignored;

	return !host_read_info(&info, &ignored) && info.pool_free_bytes < ALCOVE_LARGE_PAGE_BYTES;
}

static void kill_vmm(struct zone *zone)
{
	phase_step(&zone->run.phase, RUN_IS_KILLED);
	pidfd_send_signal(zone->run.pidfd, SIGKILL, NULL, 0);
}

/* The VMM judges the zone's progress, and this only the VMM's. False if it had to be killed. */
static bool see_out(struct zone *zone, const struct vmm_request *request)
{
	uint64_t serial = zone->run.serial, heard_ms = clock_monotonic_ms(), written = 0;

	while (clock_monotonic_ms() < heard_ms + SILENCE_MS) {
		struct vmm_reply reply;
		struct error error;
		bool has_agreed = !control_call(zone, request, -1, NULL, &reply, &error);

		/* It cannot be reached, as when its folder is damaged. */
		if (!has_agreed && error.code != ETIMEDOUT && zone_is_in_run(zone, serial))
			pidfd_send_signal(zone->run.pidfd, SIGTERM, NULL, 0);
		if (ends_within(zone, serial, PROBE_INTERVAL_MS))
			return true;

		uint64_t before = written;

		written = processes_bytes_written(zone->status.vmm_pid);
		/* Once the VMM is gone, the gateway delivers what it holds. */
		if (has_agreed || written != before || !zone_run_goes_on(zone, serial) ||
		    (is_pool_dry() && !(request->flags & VMM_URGENT)))
			heard_ms = clock_monotonic_ms();
	}
	kill_vmm(zone);
	ends_within(zone, serial, -1);
	return false;
}

/* The run is over. An ordinary end leaves no message, and a timeout only its own. */
static int check_flushed(const struct zone *zone, uint64_t serial, struct error *error)
{
	const struct zone_status *status = &zone->status;

	if (zone->run.serial != serial)
		return 0;
	if (zone->run.was_cut_short)
		return error_set(error, ECANCELED, "zone %s: " VMM_CUT_SHORT_TEXT, zone->name);
	if (!zone->run.is_for_copy && status->message[0] &&
	    (status->reason == VMM_REASON_DESTROYED || status->reason == VMM_REASON_PANIC ||
	     strstr(status->message, VMM_CUT_SHORT_TEXT) ||
	     strstr(status->message, ALCOVE_UNFLUSHED_TEXT)))
		return error_set(error, ECANCELED, "zone %s: %s", zone->name, status->message);
	return 0;
}

int control_end(struct zone *zone, enum vmm_reason reason, uint32_t flags, struct error *error)
{
	uint64_t serial = zone->run.serial;

	if (!zone_has_run(zone))
		return 0;
	lift_cpu_limit(zone);
	if (!see_out(zone,
		     &(struct vmm_request){.verb = VMM_END, .flags = flags, .reason = reason}))
		return error_set(error, ECANCELED,
				 "zone %s: " VMM_CUT_SHORT_TEXT ", since its VMM made no progress",
				 zone->name);
	return check_flushed(zone, serial, error);
}

int control_stop(struct zone *zone, int signal, int grace_ms, uint32_t flags, struct error *error)
{
	uint64_t serial = zone->run.serial;

	if (!zone_has_run(zone))
		return 0;
	if (signal != SIGKILL) {
		signal_and_resume(zone, serial, signal);
		if (ends_within(zone, serial, grace_ms))
			return check_flushed(zone, serial, error);
	}
	return control_end(zone, 0, flags, error);
}

void control_destroy(struct zone *zone)
{
	struct error ignored;

	control_end(zone, VMM_REASON_DESTROYED, VMM_URGENT, &ignored);
}

void control_abort(struct zone *zone)
{
	if (!zone_has_run(zone))
		return;
	kill_vmm(zone);
	cgroup_kill(zone->cgroup);
	ends_within(zone, zone->run.serial, -1);
}
