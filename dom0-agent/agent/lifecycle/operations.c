#include "agent/lifecycle/operations.h"

#include <alcove/review.h>
#include <err.h>
#include <inttypes.h>
#include <semaphore.h>
#include <signal.h>

#include "agent/features/review.h"
#include "agent/host/admission.h"
#include "agent/host/threads.h"
#include "agent/lifecycle/run.h"
#include "agent/lifecycle/suspension.h"
#include "agent/model/workload.h"
#include "agent/zone/control.h"
#include "agent/zone/zones.h"
#include "base/scope.h"

#define SHUTDOWN_GRACE_SECONDS 90 /* for a zone that asks for no limit; systemd's default */

static int refuse_engines(const struct zone *zone, struct error *error)
{
	if (zone->config->engine.cgroup)
		return error_set(error, ENOTSUP,
				 "zone %s belongs to a container engine; start it there",
				 zone->name);
	return 0;
}

static int launch_unless_running(struct zone *zone, struct start *start, struct error *error)
{
	zone_await_stir(zone);
	if (run_await_turn(zone, start, error))
		return -1;
	if (!zone_has_run(zone)) {
		zone->status.is_restarting = false;
		return run_begin(zone, start, error);
	}
	if (control_require_running(zone, error))
		return -1;
	if (start->stream_fd >= 0)
		return error_set(error, EBUSY, "zone %s is already running; use 'alcove attach %s'",
				 zone->name, zone->name);
	return 0;
}

/* The client hears of the failure, and the zone's policy holds all the same. */
static int fail_start(struct zone *zone, const struct error *error)
{
	if (!zone->is_removed && !zone_has_run(zone))
		run_note_failed_start(zone, error);
	return -1;
}

int operation_start(struct zone *zone, struct start *start, struct error *error)
{
	if (refuse_engines(zone, error))
		return -1;
	return launch_unless_running(zone, start, error) ? fail_start(zone, error) : 0;
}

int operation_start_new(struct zone *zone, struct start *start, struct error *error)
{
	struct error failure;

	if (!launch_unless_running(zone, start, error))
		return 0;
	/* Another client may have taken it up. */
	if (!zone->is_removed && !zone_has_run(zone) && !zone->status.runs &&
	    run_remove_zone(zone, STORE_WITH_VOLUMES, &failure))
		warnx("%s", failure.message);
	return -1;
}

void operation_abandon(struct zone *zone, struct start *start)
{
	scoped_fd int answer = take_fd(&start->answer);

	control_note_user_stop(zone);
	control_destroy(zone);
}

static int own_stop_signal(const struct zone *zone)
{
	return workload_stop_signal(zone->config, &zone->image);
}

int operation_stop(struct zone *zone, const struct stop *stop, struct error *error)
{
	int64_t seconds =
		stop->seconds == STOP_OWN_SECONDS ? zone->config->stop_timeout : stop->seconds;

	/* Its workload gets its signal, and its files their flush. */
	if (suspension_end(zone, -1, error))
		return error_wrap(error, "zone %s stays suspended, until 'alcove kill %s'",
				  zone->name, zone->name);
	control_note_user_stop(zone);
	if (!status_is_live(&zone->status))
		return 0;
	return control_stop(zone, (int)stop->signal ?: own_stop_signal(zone),
			    seconds < 0 ? -1 : (int)seconds * 1000, 0, error);
}

int operation_restart(struct zone *zone, const struct stop *stop, struct start *start,
		      struct error *error)
{
	if (refuse_engines(zone, error))
		return -1;
	zone->holds++;

	int result = operation_stop(zone, stop, error);

	zone->holds--;
	/* The user did not ask for it to stay down, should that run end after all. */
	if (result && status_is_live(&zone->status)) {
		zone->status.is_stopped_by_user = false;
		store_commit_status(zone);
	}
	result = result ? fail_start(zone, error) : operation_start(zone, start, error);
	if (result && status_has_ended(&zone->status))
		run_auto_remove(zone);
	return result;
}

/* For a zone that could not be resumed, with the error that says why. It always fails. */
static int drop_suspension(struct zone *zone, struct error *error)
{
	if (run_drop_suspension(zone, error))
		return -1;
	error->code = ECANCELED;
	return error_wrap(error, "zone %s: " VMM_CUT_SHORT_TEXT, zone->name);
}

int operation_kill(struct zone *zone, int signal, struct error *error)
{
	bool is_stop = signal == SIGKILL || signal == own_stop_signal(zone);
	bool is_stuck = suspension_end(zone, -1, error) && zone->status.state == ZONE_SUSPENDED;
	bool was_restarting = zone->status.is_restarting;

	if (is_stuck && signal != SIGKILL)
		return -1;
	if (is_stop)
		control_note_user_stop(zone);
	if (is_stuck)
		return drop_suspension(zone, error);
	if (is_stop && was_restarting)
		return 0;
	if (control_require_live(zone, error))
		return -1;
	if (signal == SIGKILL)
		return control_end(zone, 0, 0, error);
	return control_signal(zone, ALCOVE_MAIN_PROCESS, signal, error);
}

int operation_wait(struct zone *zone, int64_t run, int client_fd, struct zone_status *ending,
		   struct error *error)
{
	*ending = zone->status;
	while (status_has_workload(ending) && (run < 0 || run == ending->runs)) {
		if (zone_await_change(zone, client_fd, ending, error))
			return -1;
		/* It may have been resumed, and have ended, before this has the lock again. */
		if (ending->state == ZONE_SUSPENDED)
			*ending = zone->status;
	}
	return 0;
}

static bool writes_what_outlives_it(const struct zone *zone)
{
	for_each(mount, zone->config->mounts)
		if (!mount->read_only && !mount->review)
			return true;
	return zone->config_state == CONFIG_GUESSED;
}

/* Fails if a flush that mattered was cut short. The run is over in any case. */
static int end_for_removal(struct zone *zone, struct removal *removal, struct error *error)
{
	int result = 0;

	zone->holds++;
	/* What a suspended zone has written to a volume may still be in its memory alone. */
	if (!removal->skips_flush && writes_what_outlives_it(zone) &&
	    suspension_end(zone, -1, error) && zone->status.state == ZONE_SUSPENDED)
		result = drop_suspension(zone, error);
	while (zone_has_run(zone)) {
		if (removal->skips_flush)
			control_abort(zone);
		else
			result |= control_end(zone, VMM_REASON_DESTROYED,
					      VMM_DISPOSABLE | VMM_URGENT, error);
	}
	if (zone->status.state == ZONE_SUSPENDED)
		result |= run_drop_suspension(zone, error);
	zone->holds--;
	if (!result || writes_what_outlives_it(zone))
		return result;
	removal->warning = *error;
	return 0;
}

int operation_remove(struct zone *zone, struct removal *removal, struct error *error)
{
	bool takes_volumes = removal->takes_volumes || zone->config->auto_remove;

	if (!removal->is_forced && (zone_has_run(zone) || zone->status.is_restarting ||
				    zone->status.state == ZONE_SUSPENDED))
		return error_set(error, EBUSY,
				 "zone %s is %s; stop it first, or use 'alcove rm -f'", zone->name,
				 status_has_workload(&zone->status)
					 ? status_state_name(zone->status.state)
					 : "running");
	if (!removal->is_forced && review_is_pending(zone))
		return error_set(
			error, EBUSY,
			"zone %s has changes that were neither applied nor discarded; see 'alcove changes %s', or use 'alcove rm -f'",
			zone->name, zone->name);

	int result = end_for_removal(zone, removal, error);

	if (!zone->is_removed &&
	    run_remove_zone(zone, takes_volumes ? STORE_WITH_VOLUMES : STORE_KEEP_VOLUMES, error))
		return -1;
	return result;
}

int operation_dismiss(struct zone *zone, struct error *error)
{
	struct removal removal = {.is_forced = true, .takes_volumes = true};

	if (config_has_reviews(zone->config)) {
		/* Only a zone that has ended can tell whether it has changes. */
		if (operation_kill(zone, SIGKILL, error) && zone_has_run(zone))
			return -1;
		if (zone->is_removed || review_is_pending(zone))
			return 0;
	}
	return operation_remove(zone, &removal, error);
}

int operation_attach(struct zone *zone, int stream_fd, struct error *error)
{
	struct vmm_request order = {.verb = VMM_ATTACH,
				    .flags = zone->config->process.interactive ? VMM_STDIN : 0};
	struct vmm_reply reply;

	return suspension_attend(zone, -1, error) || control_require_running(zone, error)
		       ? -1
		       : control_call(zone, &order, stream_fd, NULL, &reply, error);
}

static int exec_spec(struct zone *zone, const struct spec *spec, uint32_t flags, int stream_fd,
		     uint32_t *number, struct error *error)
{
	struct vmm_reply reply;

	if (control_call(zone, &(struct vmm_request){.verb = VMM_EXEC, .flags = flags}, stream_fd,
			 spec, &reply, error))
		return -1;
	*number = reply.process;
	return 0;
}

int operation_exec(struct zone *zone, const struct exec *exec, int stream_fd, uint32_t *number,
		   struct error *error)
{
	const struct process_config *process = &exec->process;
	uint32_t flags = process->interactive ? VMM_STDIN | (process->tty ? 0 : VMM_STDIN_ONCE) : 0;
	scoped_spec struct spec spec = {0};

	workload_exec_spec(process, exec->window, &spec);
	if (exec->timeout_ms)
		spec_add_format(&spec, ALCOVE_SPEC_TIMEOUT, "%" PRIu64, exec->timeout_ms);
	if (exec->is_bound)
		flags |= VMM_BOUND;
	if (exec->is_detached)
		flags = VMM_AWAIT_START;
	return suspension_attend(zone, -1, error) || control_require_running(zone, error)
		       ? -1
		       : exec_spec(zone, &spec, flags, stream_fd, number, error);
}

static int exec_copy(struct zone *zone, struct file_copy *copy, int stream_fd, struct error *error)
{
	scoped_spec struct spec spec = {0};

	if (copy->errand)
		return exec_spec(zone, copy->errand, 0, stream_fd, &copy->process, error);
	if (copy->path)
		spec_add(&spec, copy->is_inward ? ALCOVE_SPEC_COPY_IN : ALCOVE_SPEC_COPY_OUT,
			 copy->path);
	else
		spec_add(&spec, ALCOVE_SPEC_REVIEW,
			 copy->only_discards ? ALCOVE_REVIEW_ONLY_DISCARDS : "");
	spec_add(&spec, ALCOVE_SPEC_USER, "0:0");
	spec_add(&spec, ALCOVE_SPEC_CWD, "/");
	if (copy->is_inward)
		spec_add(&spec, ALCOVE_SPEC_STDIN, "");
	if (copy->tree_version > 1)
		spec_add_format(&spec, ALCOVE_SPEC_TREE_VERSION, "%d", (int)copy->tree_version);
	return exec_spec(zone, &spec, copy->is_inward ? VMM_STDIN | VMM_STDIN_ONCE : 0, stream_fd,
			 &copy->process, error);
}

/* dom0 never mounts a disk that a zone has written, so for a stopped zone one with no workload
 * does. */
int operation_begin_copy(struct zone *zone, struct file_copy *copy, int client_fd, int stream_fd,
			 struct error *error)
{
	struct start own = {START_FOR(client_fd), .is_for_copy = true,
			    .only_reads = !copy->is_inward};
	struct error ignored;

	if (suspension_attend(zone, client_fd, error) || run_await_turn(zone, &own, error))
		return -1;
	if (status_is_live(&zone->status))
		return control_require_running(zone, error)
			       ? -1
			       : exec_copy(zone, copy, stream_fd, error);
	if (run_begin(zone, &own, error))
		return -1;
	copy->own_run = zone->run.serial;
	if (!run_await_start(zone, &own, error) && !exec_copy(zone, copy, stream_fd, error))
		return 0;
	operation_end_copy(zone, copy, &ignored);
	return -1;
}

int operation_end_copy(struct zone *zone, const struct file_copy *copy, struct error *error)
{
	if (zone_is_in_run(zone, copy->own_run))
		return control_end(zone, 0, 0, error);
	if (zone->run.serial == copy->own_run && zone->run.was_cut_short)
		return error_set(error, EIO, "zone %s was destroyed before its disk was flushed",
				 zone->name);
	return 0;
}

struct stopping {
	struct zone *zone;
	sem_t *done;
	bool has_failed;
	struct error error;
};

static void stop_until_next_boot(struct stopping *stopping)
{
	struct zone *zone = stopping->zone;

	zone_await_stir(zone);

	bool was_live = status_is_live(&zone->status);
	int64_t seconds = zone->config->stop_timeout < 0 ? SHUTDOWN_GRACE_SECONDS
							 : zone->config->stop_timeout;

	zone->holds++;
	stopping->has_failed =
		control_stop(zone, zone->run.is_for_copy ? SIGKILL : own_stop_signal(zone),
			     (int)seconds * 1000, VMM_URGENT, &stopping->error);
	zone->holds--;
	if (!was_live || zone->is_removed)
		return;
	/* Stored and not scheduled, so that it is the next agent that acts on it. */
	if (!zone->status.is_stopped_by_user && zone->config->restart != RESTART_NO) {
		zone->status.is_restarting = true;
		zone->status.backoff_ms = 0;
		store_commit_status(zone);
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

int operation_stop_host(struct error *error)
{
	admission_close();

	scoped_zone_list struct zone_list list = zones_list();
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
