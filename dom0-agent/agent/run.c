#include "agent/run.h"

#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/timerfd.h>
#include <sys/wait.h>

#include "agent/audit.h"
#include "agent/cgroup.h"
#include "agent/events.h"
#include "agent/identity.h"
#include "agent/network.h"
#include "agent/reaper.h"
#include "agent/registry.h"
#include "agent/thread.h"
#include "agent/vigil.h"
#include "base/clock.h"
#include "base/scope.h"
#include "base/timestamp.h"

#define EXIT_HOST_RESTARTED 255 /* as in Docker */
#define FAILING_VMM_TIMEOUT_MS 10000
#define RETRY_SECONDS 1

bool run_commit_status(struct zone *zone)
{
	struct error error;

	registry_publish(zone);
	if (!store_save_status(zone, &error))
		return true;
	warnx("zone %s: %s", zone->name, error.message);
	return false;
}

int run_remove_zone(struct zone *zone, enum store_removal removal, struct error *error)
{
	bool is_gone = false;
	int result = store_remove(zone, removal, &is_gone, error);

	if (!is_gone)
		return -1;
	zone->status.is_restarting = false;
	registry_remove(zone);
	audit_forget(zone);
	events_emit(zone, VIR_DOMAIN_EVENT_UNDEFINED);
	return result;
}

void run_auto_remove(struct zone *zone)
{
	struct error error;

	if (json_is_true(zone->config, "auto_remove") && !zone->is_removed && !zone->holds &&
	    !zone->run.is_active && run_remove_zone(zone, STORE_WITH_VOLUMES, &error))
		warnx("%s", error.message);
}

static struct vmm_exit make_exit(enum vmm_reason reason, uint32_t code, const char *text)
{
	struct vmm_exit exit = {.reason = reason, .code = code, .realtime_ns = clock_realtime_ns()};

	(void)snprintf(exit.text, sizeof(exit.text), "%.*s", VMM_TEXT_BYTES - 1, text);
	return exit;
}

/* For a VMM that left no record. */
static struct vmm_exit presume_exit(const struct zone *zone)
{
	if (strcmp(zone->status.boot_id, host.boot_id) != 0)
		return make_exit(VMM_REASON_DESTROYED, EXIT_HOST_RESTARTED,
				 "the host went down while the zone ran");
	return make_exit(VMM_REASON_DESTROYED, ALCOVE_CODE_KILLED,
			 zone->run.is_doomed ? "" : "the zone's VMM was killed");
}

static void announce_end(const struct zone *zone)
{
	const struct zone_status *status = &zone->status;

	if (status->message[0])
		warnx("zone %s ended (%s): %s", zone->name, vmm_reason_name(status->reason),
		      status->message);
	if (status->reason == VMM_REASON_PANIC)
		events_emit(zone, VIR_DOMAIN_EVENT_CRASHED);
	events_emit(zone, VIR_DOMAIN_EVENT_STOPPED);
}

void run_conclude(struct zone *zone)
{
	struct error ignored;
	scoped_fd int folder = store_open_folder(zone, &ignored);
	struct vmm_exit exit;

	audit_end_run(zone);
	if (!vmm_read_exit(folder, &exit))
		exit = presume_exit(zone);
	status_end_run(&zone->status, &exit);
	if (!zone->holds)
		status_plan_restart(&zone->status, zone->config);
	registry_publish(zone);
	announce_end(zone);
	run_auto_remove(zone);
	/* While the record is there, a new agent knows of a run that the status may lack. */
	if (!zone->is_removed && run_commit_status(zone))
		unlinkat(folder, VMM_EXIT_NAME, 0);
	if (zone->status.is_restarting)
		run_schedule_restart(zone);
}

/* An adopted VMM is not our child, and init reaps it. */
static void reap(struct zone *zone)
{
	siginfo_t ending = {0};

	waitid(P_PIDFD, (id_t)zone->run.pidfd, &ending, WEXITED);
	if (ending.si_pid && ending.si_code != CLD_EXITED && !zone->run.is_doomed)
		warnx("the VMM of zone %s died of signal %d", zone->name, ending.si_status);
	zone->run.has_failed = ending.si_status;
	close(zone->run.pidfd);
	launch_clean_up(zone, zone->run.slot);
	zone->run.is_active = false;
}

static void *finish(void *argument)
{
	scoped_zone struct zone *zone = argument;

	network_await_drain(zone);
	pthread_mutex_lock(&zone->lock);
	reap(zone);
	if (!zone->run.is_errand)
		run_conclude(zone);
	zone_wake_waiters(zone);
	return NULL;
}

int run_adopt(struct zone *zone, int pidfd, int slot, struct error *error)
{
	zone->run = (struct run){
		.is_active = true, .serial = zone->run.serial + 1, .pidfd = pidfd, .slot = slot};
	if (!reaper_watch(pidfd, finish, zone_reference(zone), error))
		return 0;
	zone->references--;
	pidfd_send_signal(pidfd, SIGKILL, NULL, 0);
	reap(zone);
	return -1;
}

bool run_goes_on(const struct zone *zone, uint64_t serial)
{
	const struct run *run = &zone->run;

	return run->is_active && run->serial == serial &&
	       poll(&(struct pollfd){.fd = run->pidfd, .events = POLLIN}, 1, 0) == 0;
}

static int await_errands(struct zone *zone, int client_fd, struct error *error)
{
	while (zone->run.is_active && zone->run.is_errand)
		if (zone_await_end(zone, client_fd, -1, NULL, error))
			return -1;
	return zone->is_removed ? error_set(error, ESRCH, "zone %s was removed", zone->name) : 0;
}

int run_await_turn(struct zone *zone, bool is_errand, int client_fd, struct error *error)
{
	if (await_errands(zone, client_fd, error))
		return -1;
	if (zone->run.is_active)
		return 0;
	pthread_mutex_unlock(&zone->lock);
	launch_await_readiness(zone, is_errand);
	pthread_mutex_lock(&zone->lock);
	return await_errands(zone, client_fd, error);
}

int run_begin(struct zone *zone, const struct launch *launch, struct error *error)
{
	scoped_ports struct ports ports = {0};
	struct launched launched = {.identity_link = -1};

	if (!launch->is_errand && ports_open(zone->config, &ports, error))
		return -1;

	int slot = launch_vmm(zone, launch, &launched, error);
	scoped_fd int answer = slot < 0 ? -1 : launched.process.answer;
	scoped_fd int identity_link = launched.identity_link;

	if (slot < 0 || run_adopt(zone, launched.process.pidfd, slot, error)) {
		audit_end_run(zone);
		return -1;
	}
	zone->run.is_errand = launch->is_errand;
	/* Only now, so that the signing overlaps with the VMM's own start. */
	if (identity_link >= 0)
		identity_begin(zone, take_fd(&identity_link), &launched.kernel);
	if (!launch->is_errand) {
		network_begin(zone, &ports);
		status_begin_run(&zone->status, host.boot_id, timestamp_now());
		zone->status.vmm_pid = launched.process.pid;
		run_commit_status(zone);
		events_emit(zone, VIR_DOMAIN_EVENT_STARTED);
	}
	return take_fd(&answer);
}

/* The status has a better account of a failed start than a VMM that only closed its socket. */
static int explain_failure(struct zone *zone, uint64_t serial, int *exit_code, struct error *error)
{
	struct zone_status ending = {0};
	struct error ignored;

	if (zone->run.serial == serial)
		zone_await_end(zone, -1, FAILING_VMM_TIMEOUT_MS, &ending, &ignored);
	error->code = EIO;
	if (zone->run.is_errand || !status_has_ended(&ending))
		return -1;
	*exit_code = ending.exit_code ? ending.exit_code : ALCOVE_CODE_FAILED;
	return ending.message[0] ? error_set(error, EIO, "%s", ending.message) : -1;
}

int run_await_start(struct zone *zone, int answer, int *exit_code, struct error *error)
{
	struct zone_size size = config_size(zone->config);
	uint64_t serial = zone->run.serial;
	struct vmm_reply reply;

	pthread_mutex_unlock(&zone->lock);

	int result = vmm_receive(answer, -1, &reply, error);

	pthread_mutex_lock(&zone->lock);
	if (result)
		return explain_failure(zone, serial, exit_code, error);

	const struct run *run = &zone->run;
	bool is_at_work =
		run->is_active && run->serial == serial && !run->is_errand && !run->is_doomed;

	if (is_at_work && size.cpus < size.vcpus &&
	    cgroup_limit_cpus(zone->cgroup, size.cpus, error)) {
		pidfd_send_signal(run->pidfd, SIGKILL, NULL, 0);
		return -1;
	}
	return 0;
}

/* It counts as a run, so that the back-off grows and on-failure's count holds. */
void run_note_failed_start(struct zone *zone, const struct error *error)
{
	struct vmm_exit exit =
		make_exit(VMM_REASON_BOOT_FAILED, ALCOVE_CODE_FAILED, error->message);

	if (!strcmp(json_string(zone->config, "restart", "no"), "no"))
		return;
	status_begin_run(&zone->status, host.boot_id, timestamp_now());
	status_end_run(&zone->status, &exit);
	status_plan_restart(&zone->status, zone->config);
	run_commit_status(zone);
	announce_end(zone);
	if (zone->status.is_restarting)
		run_schedule_restart(zone);
}

/* Returns false if the restart was called off, or overtaken by a start. */
static bool sit_out_backoff(struct zone *zone)
{
	int backoff_ms = (int)zone->status.backoff_ms;
	int64_t runs = zone->status.runs;
	struct error ignored;

	pthread_mutex_unlock(&zone->lock);
	poll(NULL, 0, backoff_ms);
	pthread_mutex_lock(&zone->lock);
	/* It fails only for want of a descriptor, or for a zone that no longer restarts. */
	while (zone->status.is_restarting && run_await_turn(zone, false, -1, &ignored)) {
		pthread_mutex_unlock(&zone->lock);
		poll(NULL, 0, RETRY_SECONDS * 1000);
		pthread_mutex_lock(&zone->lock);
	}
	return zone->status.is_restarting && zone->status.runs == runs;
}

static void *restart(void *argument)
{
	scoped_zone struct zone *zone = argument;
	struct error error;
	int exit_code;

	pthread_mutex_lock(&zone->lock);
	if (!zone->status.is_restarting || !sit_out_backoff(zone))
		return NULL;

	scoped_fd int answer = run_begin(zone, &(struct launch){.stream_fd = -1}, &error);

	if (answer < 0)
		run_note_failed_start(zone, &error);
	else
		run_await_start(zone, answer, &exit_code, &error);
	return NULL;
}

static void *schedule_again(void *argument)
{
	scoped_memory struct vigil *vigil = argument;
	scoped_zone struct zone *zone = vigil->zone;

	close(vigil->fd);
	pthread_mutex_lock(&zone->lock);
	if (zone->status.is_restarting)
		run_schedule_restart(zone);
	return NULL;
}

/* The reaper needs no new thread to get back to it. */
static int schedule_later(struct zone *zone, struct error *error)
{
	struct itimerspec pause = {.it_value.tv_sec = RETRY_SECONDS};
	scoped_fd int timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);

	if (timer < 0 || timerfd_settime(timer, 0, &pause, NULL))
		return error_from_errno(error, "cannot set a timer");
	return vigil_keep(zone, take_fd(&timer), schedule_again, error);
}

void run_schedule_restart(struct zone *zone)
{
	struct error error;

	if (!thread_start(restart, zone_reference(zone), &error))
		return;
	zone->references--;
	warnx("zone %s cannot restart yet: %s", zone->name, error.message);
	if (schedule_later(zone, &error))
		warnx("zone %s is left for the next agent to restart: %s", zone->name,
		      error.message);
}
