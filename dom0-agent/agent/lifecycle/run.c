#include "agent/lifecycle/run.h"

#include <err.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/pidfd.h>
#include <sys/timerfd.h>
#include <sys/wait.h>

#include "agent/audit/audit.h"
#include "agent/features/network/door.h"
#include "agent/features/network/ports.h"
#include "agent/features/review.h"
#include "agent/host/cgroup.h"
#include "agent/host/host.h"
#include "agent/lifecycle/members.h"
#include "agent/model/config.h"
#include "agent/zone/control.h"
#include "agent/zone/events.h"
#include "agent/zone/zones.h"
#include "base/clock.h"
#include "base/scope.h"

#define EXIT_HOST_RESTARTED 255 /* as in Docker */
#define FAILING_VMM_TIMEOUT_MS 10000
#define RETRY_SECONDS 1

/*
 * What a run holds, in the order of a start. A row may use what those above it have put in the
 * launch. Every helper ends with the cgroup, so what must outlast them comes before that.
 */
/* clang-format off */
#define HOLDINGS(ROW) \
	ROW(spare_ca_holding) \
	ROW(slot_holding) \
	ROW(audit_holding) \
	ROW(cgroup_holding) \
	ROW(cores_holding) \
	ROW(disks_holding) \
	ROW(volumes_holding) \
	ROW(shares_holding) \
	ROW(review_holding) \
	ROW(workload_holding) \
	ROW(grants_holding) \
	ROW(kernel_holding) \
	ROW(identity_holding) \
	ROW(gateway_holding) \
	ROW(probes_holding) \
	ROW(idle_holding)
/* clang-format on */

#define AS_DECLARATION(name) extern const struct holding name;
#define AS_ROW(name) &(name),
#define ROWS ARRAY_LENGTH(holdings)

HOLDINGS(AS_DECLARATION)

static const struct holding *const holdings[] = {HOLDINGS(AS_ROW)};

/* A row that the run goes without has no hooks. */
static const struct holding *row(size_t number, bool is_for_copy)
{
	static const struct holding none;

	return is_for_copy && !holdings[number]->serves_copies ? &none : holdings[number];
}

/* A copy does without the zone's size: files must come out even if that fails. */
static struct zone_size size_for(const struct zone *zone, const struct start *start)
{
	return start->is_for_copy ? ZONE_DEFAULT_SIZE : zone->config->size;
}

static void open_run(struct zone *zone, bool is_for_copy)
{
	zone->run = (struct run){.is_for_copy = is_for_copy,
				 .serial = zone->run.serial + 1,
				 .pidfd = -1,
				 .slot = -1};
	phase_step(&zone->run.phase, RUN_BEGINS);
}

/* Gives back the first so many rows. */
static void close_run(struct zone *zone, size_t held)
{
	while (held--)
		if (row(held, zone->run.is_for_copy)->release)
			holdings[held]->release(zone);
	phase_step(&zone->run.phase, RUN_ENDS);
	zone_set_still(zone, false);
}

void run_rest(struct zone *zone)
{
	for (size_t i = 0; i < ROWS && zone->config_state == CONFIG_WHOLE; i++)
		if (holdings[i]->rest)
			holdings[i]->rest(zone);
}

int run_remove_zone(struct zone *zone, enum store_removal removal, struct error *error)
{
	bool is_gone = false;
	int result = store_remove(zone, removal, &is_gone, error);

	if (!is_gone)
		return -1;
	zone->status.is_restarting = false;
	zones_remove(zone);
	members_forget(zone);
	audit_forget(&zone->subject);
	events_emit(zone, VIR_DOMAIN_EVENT_UNDEFINED);
	return result;
}

void run_auto_remove(struct zone *zone)
{
	struct error error;

	if (zone->config->auto_remove && !zone->is_removed && !zone->holds && !zone_has_run(zone) &&
	    zone->status.state != ZONE_SUSPENDED && !review_is_pending(zone) &&
	    run_remove_zone(zone, STORE_WITH_VOLUMES, &error))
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
			 zone->run.was_cut_short ? "" : "the zone's VMM was killed");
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

static void note_end(struct zone *zone, const struct vmm_exit *exit)
{
	ports_unpark(zone);
	door_close(zone);
	review_note_exit(zone, exit);
	status_end_run(&zone->status, exit);
	if (!zone->holds)
		status_plan_restart(&zone->status, zone->config);
	zones_publish(zone);
	announce_end(zone);
	review_audit_exit(zone, exit);
	run_auto_remove(zone);
}

static void note_suspension(struct zone *zone, const struct vmm_exit *exit)
{
	status_suspend(&zone->status, exit);
	zones_publish(zone);
	events_emit(zone, VIR_DOMAIN_EVENT_PMSUSPENDED);
	run_rest(zone);
}

/* The run has given back all that it held. */
static void record_end(struct zone *zone)
{
	struct error ignored;
	scoped_fd int folder = store_open_folder(zone, &ignored);
	struct vmm_exit exit;

	if (!vmm_read_exit(folder, &exit))
		exit = presume_exit(zone);
	(store_is_suspended(zone) ? note_suspension : note_end)(zone, &exit);
	/* While the record is there, a new agent knows of a run that the status may lack. */
	if (!zone->is_removed && store_commit_status(zone))
		unlinkat(folder, VMM_EXIT_NAME, 0);
	if (zone->status.is_restarting)
		run_schedule_restart(zone);
}

int run_drop_suspension(struct zone *zone, struct error *error)
{
	scoped_fd int folder = store_open_folder(zone, error);
	struct vmm_exit exit =
		make_exit(VMM_REASON_DESTROYED, ALCOVE_CODE_KILLED, VMM_CUT_SHORT_TEXT);

	if (folder >= 0 &&
	    ((unlinkat(folder, STORE_SUSPENDED_NAME, 0) && errno != ENOENT) || fsync(folder)))
		return error_from_errno(error, "cannot remove the state of zone %s", zone->name);
	note_end(zone, &exit);
	if (!zone->is_removed)
		store_commit_status(zone);
	zone_wake_waiters(zone);
	return 0;
}

void run_conclude_lost(struct zone *zone)
{
	close_run(zone, ROWS);
	record_end(zone);
}

/* An adopted VMM is not our child, and init reaps it. */
static void reap(struct zone *zone)
{
	struct run *run = &zone->run;
	siginfo_t ending = {0};

	waitid(P_PIDFD, (id_t)run->pidfd, &ending, WEXITED);
	if (ending.si_pid && ending.si_code != CLD_EXITED && run->phase != PHASE_KILLED)
		warnx("the VMM of zone %s died of signal %d", zone->name, ending.si_status);
	run->was_cut_short = run->phase == PHASE_KILLED || (run->is_for_copy && ending.si_status);
}

static void finish(const struct zone_task *task)
{
	struct zone *zone = task->zone;
	bool is_for_copy = zone->run.is_for_copy;

	pthread_mutex_unlock(&zone->lock);
	for (size_t i = ROWS; i--;)
		if (row(i, is_for_copy)->drain)
			holdings[i]->drain(zone);
	pthread_mutex_lock(&zone->lock);
	reap(zone);
	close_run(zone, ROWS);
	if (!is_for_copy)
		record_end(zone);
	zone_wake_waiters(zone);
}

/* Takes over the pidfd. A VMM that nobody watches would hold its rows for ever, so it is killed. */
static int watch_vmm(struct zone *zone, int pidfd, struct error *error)
{
	scoped_fd int watched = zone->run.pidfd = pidfd;

	phase_step(&zone->run.phase, RUN_HAS_VMM);
	if (!zone_defer(zone, &watched, finish, 0, error))
		return 0;
	pidfd_send_signal(pidfd, SIGKILL, NULL, 0);
	reap(zone);
	return -1;
}

void run_adopt(struct zone *zone, int pidfd, const struct labelled_zone *seen)
{
	struct error error;

	open_run(zone, false);
	if (watch_vmm(zone, pidfd, &error)) {
		warnx("zone %s: %s", zone->name, error.message);
		audit_adopt(&zone->subject);
		run_conclude_lost(zone);
		return;
	}
	if (zone->status.state == ZONE_PAUSED)
		phase_step(&zone->run.phase, RUN_WAS_PAUSED);

	uint64_t serial = zone->run.serial;

	/* Without the config, limits and gateway stay as they are, which is better than any guess.
	 */
	for (size_t i = 0; i < ROWS && zone_is_in_run(zone, serial); i++)
		if (holdings[i]->adopt &&
		    !(holdings[i]->needs_config && zone->config_state == CONFIG_GUESSED))
			holdings[i]->adopt(zone, seen);
}

static int await_copies(struct zone *zone, int client_fd, struct error *error)
{
	while (zone_has_run(zone) && zone->run.is_for_copy)
		if (zone_await_end(zone, client_fd, -1, NULL, error))
			return -1;
	return zone->is_removed ? error_set(error, ESRCH, "zone %s was removed", zone->name) : 0;
}

int run_await_turn(struct zone *zone, const struct start *start, struct error *error)
{
	if (await_copies(zone, start->client_fd, error))
		return -1;
	if (zone_has_run(zone))
		return 0;
	pthread_mutex_unlock(&zone->lock);
	/* Backwards, so that the wait for memory is the last thing before admission. */
	for (size_t i = ROWS; i--;)
		if (row(i, start->is_for_copy)->await)
			holdings[i]->await(zone, size_for(zone, start), start->is_for_copy);
	pthread_mutex_lock(&zone->lock);
	return await_copies(zone, start->client_fd, error);
}

/* Returns the descriptor of the VMM's answer. */
static int launch_vmm(struct launch *launch, pid_t *pid, struct error *error)
{
	struct zone *zone = launch->zone;
	struct label_text label = label_format(zone->id, zone->run.slot, zone->run.is_for_copy);
	struct vmm_launch vmm = launch->vmm;
	struct vmm_process process;

	vmm.helpers = host.helpers;
	vmm.label = label.text;
	vmm.device_fd = host.device_fd;
	vmm.stream_fd = launch->start->stream_fd;
	vmm.uid = host_uid(HOST_UID_VMM, zone->run.slot);
	vmm.vcpus = launch->size.vcpus;
	vmm.memory_bytes = launch->size.memory_bytes;
	vmm.log_bytes = host.settings.log_bytes;
	vmm.rates = config_fill_rates(zone->config->rates, host.settings.rates);
	vmm.spec = &launch->spec;
	if (vmm_launch(&vmm, &process, error))
		return -1;

	scoped_fd int answer = process.answer;

	*pid = process.pid;
	return watch_vmm(zone, process.pidfd, error) ? -1 : take_fd(&answer);
}

/* Returns as that does. own has a place for each row. */
static int walk_forwards(struct launch *launch, void **own, pid_t *pid, struct error *error)
{
	bool is_for_copy = launch->start->is_for_copy, has_failed = false;
	size_t held = 0;

	for (; held < ROWS && !has_failed; held++) {
		launch->own = own[held] = memory_zeroed(holdings[held]->own_bytes);
		has_failed =
			row(held, is_for_copy)->acquire && holdings[held]->acquire(launch, error);
	}

	int answer = has_failed ? -1 : launch_vmm(launch, pid, error);

	if (answer < 0)
		close_run(launch->zone, held);
	/* Backwards, which is how soon the zone needs each: its identity before its files. */
	for (size_t i = ROWS; answer >= 0 && i--;) {
		launch->own = own[i];
		if (row(i, is_for_copy)->begin)
			holdings[i]->begin(launch);
	}
	return answer;
}

static void note_start(struct zone *zone, const struct start *start, pid_t pid)
{
	bool resumes = zone->status.state == ZONE_SUSPENDED;

	if (resumes)
		status_resume(&zone->status, host.boot_id);
	else
		status_begin_run(&zone->status, host.boot_id, timestamp_now());
	zone->status.vmm_pid = pid;
	zone_set_still(zone, start_goes_on(start));
	store_commit_status(zone);
	events_emit(zone, resumes ? VIR_DOMAIN_EVENT_RESUMED : VIR_DOMAIN_EVENT_STARTED);
}

int run_begin(struct zone *zone, struct start *start, struct error *error)
{
	struct launch launch = {zone, start, size_for(zone, start),
				.vmm = {.kernel_fd = -1, .identity_fd = -1, .spool_fd = -1}};
	bool resumes = zone->status.state == ZONE_SUSPENDED;
	void *own[ROWS] = {0};
	pid_t pid = 0;

	if (zone_require_config(zone, start->is_for_copy ? CONFIG_PARTLY_UNKNOWN : CONFIG_WHOLE,
				error) ||
	    (resumes && start->is_for_copy && control_require_live(zone, error)))
		return -1;
	start->origin = resumes ? VMM_RESTORE : start->origin;
	open_run(zone, start->is_for_copy);
	start->answer = walk_forwards(&launch, own, &pid, error);
	for_each(fd, launch.kept)
		scope_close(fd);
	for (size_t i = 0; i < ROWS; i++)
		free(own[i]);
	free(launch.kept.each);
	spec_free(&launch.spec);
	if (start->answer >= 0 && !start->is_for_copy)
		note_start(zone, start, pid);
	if (start->answer < 0 && resumes) {
		(void)snprintf(zone->status.message, sizeof(zone->status.message), "%.*s",
			       VMM_TEXT_BYTES - 1, error->message);
		run_rest(zone);
	}
	return start->answer < 0 ? -1 : 0;
}

/* The status has a better account of a failed start than a VMM that only closed its socket. */
static int explain_failure(struct zone *zone, uint64_t serial, int *exit_code, struct error *error)
{
	struct zone_status ending = {0};
	struct error ignored;

	if (zone->run.serial == serial)
		zone_await_end(zone, -1, FAILING_VMM_TIMEOUT_MS, &ending, &ignored);
	error->code = EIO;
	if (zone->run.is_for_copy || !(status_has_ended(&ending) || ending.state == ZONE_SUSPENDED))
		return -1;
	*exit_code = ending.exit_code ? ending.exit_code : ALCOVE_CODE_FAILED;
	return ending.message[0] ? error_set(error, EIO, "%s", ending.message) : -1;
}

int run_await_start(struct zone *zone, struct start *start, struct error *error)
{
	scoped_fd int answer = take_fd(&start->answer);
	uint64_t serial = zone->run.serial;
	struct vmm_reply reply;

	if (answer < 0)
		return 0;
	pthread_mutex_unlock(&zone->lock);

	int result = vmm_receive(answer, -1, &reply, error);

	pthread_mutex_lock(&zone->lock);
	if (result)
		result = explain_failure(zone, serial, &start->exit_code, error);
	if (start_goes_on(start) && zone->run.serial == serial)
		zone_set_still(zone, false);
	if (result)
		return -1;

	struct zone_size size = size_for(zone, start);

	/* Only now, so that a fraction of a CPU slows no boot. */
	if ((size.cpus < size.vcpus || zone->run.has_spare_cpu) && zone_is_in_run(zone, serial) &&
	    zone->run.phase != PHASE_KILLED && cgroup_limit_cpus(zone->cgroup, size.cpus, error)) {
		control_abort(zone);
		return -1;
	}
	return 0;
}

/* It counts as a run, so that the back-off grows and on-failure's count holds. */
void run_note_failed_start(struct zone *zone, const struct error *error)
{
	struct vmm_exit exit =
		make_exit(VMM_REASON_BOOT_FAILED, ALCOVE_CODE_FAILED, error->message);

	if (zone->config->restart == RESTART_NO || zone->status.state == ZONE_SUSPENDED)
		return;
	status_begin_run(&zone->status, host.boot_id, timestamp_now());
	status_end_run(&zone->status, &exit);
	status_plan_restart(&zone->status, zone->config);
	store_commit_status(zone);
	announce_end(zone);
	if (zone->status.is_restarting)
		run_schedule_restart(zone);
}

/* Returns false if the restart was called off, or overtaken by a start. */
static bool sit_out_backoff(struct zone *zone, const struct start *start)
{
	int backoff_ms = (int)zone->status.backoff_ms;
	int64_t runs = zone->status.runs;
	struct error ignored;

	pthread_mutex_unlock(&zone->lock);
	poll(NULL, 0, backoff_ms);
	pthread_mutex_lock(&zone->lock);
	/* It fails only for want of a descriptor, or for a zone that no longer restarts. */
	while (zone->status.is_restarting && run_await_turn(zone, start, &ignored)) {
		pthread_mutex_unlock(&zone->lock);
		poll(NULL, 0, RETRY_SECONDS * 1000);
		pthread_mutex_lock(&zone->lock);
	}
	return zone->status.is_restarting && zone->status.runs == runs;
}

static void restart(const struct zone_task *task)
{
	struct start start = {START_FOR(-1)};
	struct zone *zone = task->zone;
	struct error error;

	if (!zone->status.is_restarting || !sit_out_backoff(zone, &start))
		return;
	if (run_begin(zone, &start, &error))
		run_note_failed_start(zone, &error);
	else
		run_await_start(zone, &start, &error);
}

static void schedule_again(const struct zone_task *task)
{
	if (task->zone->status.is_restarting)
		run_schedule_restart(task->zone);
}

/* The waiting thread needs no new one to get back to it. */
static int schedule_later(struct zone *zone, struct error *error)
{
	struct itimerspec pause = {.it_value.tv_sec = RETRY_SECONDS};
	scoped_fd int timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);

	if (timer < 0 || timerfd_settime(timer, 0, &pause, NULL))
		return error_from_errno(error, "cannot set a timer");
	return zone_defer(zone, &timer, schedule_again, 0, error);
}

void run_schedule_restart(struct zone *zone)
{
	struct error error;

	if (!zone_defer(zone, NULL, restart, 0, &error))
		return;
	warnx("zone %s cannot restart yet: %s", zone->name, error.message);
	if (schedule_later(zone, &error))
		warnx("zone %s is left for the next agent to restart: %s", zone->name,
		      error.message);
}
