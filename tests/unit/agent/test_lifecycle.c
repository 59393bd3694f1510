/* Each transition of a zone's life, through the operations that the API calls. */
#include "lifecycle.h"

#include "agent/lifecycle/update.h"

#include <signal.h>

#include "agent/host/admission.h"

static void a_run_goes_from_created_through_running_to_shutoff(void **state)
{
	scoped_zone struct zone *zone = create("sleep", "'isolation':'dedicated','cpus':0.5");

	(void)state;
	assert_int_equal(zone->status.state, ZONE_CREATED);
	assert_done(start_and_await(zone));
	assert_int_equal(zone->status.state, ZONE_RUNNING);
	assert_int_equal(zone->run.phase, PHASE_RUNNING);
	/* A template that is being made counts for a page. */
	await(admission_committed_bytes() == CONFIG_DEFAULT_BYTES);
	assert_true(fake_host.dedicated_zones == 1 && fake_host.cpu_limit == 0.5);
	assert_done(start_and_await(zone));
	assert_done(operation_stop(zone, OWN_WAY, &error));
	assert_ended(zone, VMM_REASON_SIGNAL, 128 + SIGTERM);
	assert_int_equal(zone->status.state, ZONE_SHUTOFF);
	assert_int_equal(zone->run.phase, PHASE_IDLE);
	assert_done(operation_stop(zone, OWN_WAY, &error));
	assert_events("defined started stopped ");
}

static void a_new_zone_keeps_the_real_path_of_a_host_directory(void **state)
{
	scoped_zone struct zone *zone =
		create("sleep", "'mounts':[{'source':'/proc/self/root/etc/','target':'/e'}]");

	(void)state;
	assert_string_equal(zone->config->mounts.each[0].source, "/etc");
}

static void a_zone_that_has_ended_starts_again(void **state)
{
	scoped_zone struct zone *zone = run("exit 3", "");

	(void)state;
	assert_ended(zone, VMM_REASON_EXITED, 3);
	assert_done(start_and_await(zone));
	assert_ended(zone, VMM_REASON_EXITED, 3);
	assert_int_equal(zone->status.runs, 2);
	assert_events("defined started stopped started stopped ");
}

static void a_failed_boot_leaves_it_crashed_with_the_cause(void **state)
{
	scoped_zone struct zone *zone = create("unbootable", "");
	struct start start = {START_FOR(-1)};

	(void)state;
	assert_done(operation_start(zone, &start, &error));
	assert_refused(run_await_start(zone, &start, &error), &error, "kernel does not boot");
	assert_int_equal(start.exit_code, ALCOVE_CODE_FAILED);
	assert_int_equal(zone->status.state, ZONE_CRASHED);
}

static void a_vmm_that_is_killed_ends_its_run(void **state)
{
	scoped_zone struct zone *zone = run("sleep", "");

	(void)state;
	kill(zone->status.vmm_pid, SIGKILL);
	assert_ended(zone, VMM_REASON_DESTROYED, ALCOVE_CODE_KILLED);
	assert_string_equal(zone->status.message, "the zone's VMM was killed");
}

static void a_pause_and_its_end_each_happen_once(void **state)
{
	scoped_zone struct zone *zone = create("sleep", "");
	struct process_config process = {.user = "", .workdir = ""};
	uint32_t number = 0;

	(void)state;
	assert_refused(control_set_paused(zone, true, &error), &error, "is not running");
	assert_done(start_and_await(zone));
	assert_refused(control_set_paused(zone, false, &error), &error, "is not paused");
	assert_done(control_set_paused(zone, true, &error));
	assert_true(zone->status.state == ZONE_PAUSED && zone->run.phase == PHASE_PAUSED);
	assert_refused(control_set_paused(zone, true, &error), &error, "is already paused");
	assert_refused(start_and_await(zone), &error, "is paused");
	assert_refused(operation_attach(zone, -1, &error), &error, "is paused");
	assert_refused(
		operation_exec(zone, &(struct exec){.process = process}, -1, &number, &error),
		&error, "is paused");
	assert_done(control_set_paused(zone, false, &error));
	assert_true(zone->status.state == ZONE_RUNNING && zone->run.phase == PHASE_RUNNING);
	assert_done(operation_exec(zone, &(struct exec){.process = process}, -1, &number, &error));
	assert_int_equal(number, 2);
	assert_events("defined started suspended resumed ");
}

static int update(struct zone *zone, const char *text)
{
	scoped_json cJSON *changes = json_of(text);

	return update_zone(zone, changes, &error);
}

static void an_update_is_stored_and_a_refused_one_changes_nothing(void **state)
{
	scoped_zone struct zone *zone = run("sleep", "'restart':'on-failure','max_restarts':2");

	(void)state;
	assert_refused(update(zone, "{'memory_bytes':99000000}"), &error, "stop it first");
	assert_refused(update(zone, "{'restart':'no','cpus':1.5}"), &error, "at most 1; stop it");
	assert_refused(update(zone, "{'privileged':true}"), &error, "cannot be updated");
	assert_int_equal(zone->config->restart, RESTART_ON_FAILURE);
	assert_done(update(zone, "{'restart':'no','cpus':0.5}"));
	assert_done(operation_kill(zone, SIGKILL, &error));
	assert_done(update(zone, "{'memory_bytes':99000000}"));

	scoped_zone struct zone *loaded = store_load(zone->id);

	assert_null(loaded->damage);
	assert_true(loaded->config->restart == RESTART_NO && loaded->config->cpus == 0.5);
	assert_int_equal(loaded->config->memory_bytes, 99000000);
}

static void a_switch_that_the_vmm_refuses_changes_nothing(void **state)
{
	scoped_zone struct zone *stubborn = run("stubborn", "");
	scoped_zone struct zone *frozen = run("frozen", "");

	(void)state;
	assert_refused(control_set_paused(stubborn, true, &error), &error, "refuses");
	assert_true(stubborn->status.state == ZONE_RUNNING && stubborn->run.phase == PHASE_RUNNING);
	assert_done(control_set_paused(frozen, true, &error));
	assert_refused(control_set_paused(frozen, false, &error), &error, "refuses");
	assert_true(frozen->status.state == ZONE_PAUSED && frozen->run.phase == PHASE_PAUSED);
}

static void switch_over(const struct zone_task *task)
{
	struct error ignored;

	control_set_paused(task->zone, task->zone->status.state != ZONE_PAUSED, &ignored);
}

static void begin_switch(struct zone *zone, enum run_phase phase)
{
	assert_done(zone_defer(zone, NULL, switch_over, 0, &error));
	await_in(zone, zone->run.phase == phase);
}

static void end_switch(struct zone *zone, enum run_phase phase)
{
	struct vmm_reply reply;

	assert_done(control_call(zone, &(struct vmm_request){.verb = VMM_STATUS}, -1, NULL, &reply,
				 &error));
	await_in(zone, zone->run.phase == phase);
}

static void one_switch_goes_at_a_time(void **state)
{
	scoped_zone struct zone *zone = run("hesitant", "");

	(void)state;
	begin_switch(zone, PHASE_PAUSING);
	assert_refused(control_set_paused(zone, true, &error), &error, "being paused or resumed");
	assert_refused(control_set_paused(zone, false, &error), &error, "being paused or resumed");
	end_switch(zone, PHASE_PAUSED);
	begin_switch(zone, PHASE_RESUMING);
	assert_refused(control_set_paused(zone, true, &error), &error, "being paused or resumed");
	end_switch(zone, PHASE_RUNNING);
	assert_events("defined started suspended resumed ");
}

static void a_run_can_be_ended_or_killed_in_any_phase(void **state)
{
	static const enum run_phase phases[] = {PHASE_RUNNING, PHASE_PAUSING, PHASE_PAUSED,
						PHASE_RESUMING};
	scoped_zone struct zone *zone = create("hesitant", "");

	(void)state;
	for (size_t round = 0; round < 2 * ARRAY_LENGTH(phases); round++) {
		bool is_killed = round % 2;

		assert_done(start_and_await(zone));
		for (size_t step = 1; step <= round / 2; step++)
			(step % 2 ? begin_switch : end_switch)(zone, phases[step]);
		if (is_killed)
			control_abort(zone);
		else
			assert_done(operation_kill(zone, SIGKILL, &error));
		assert_ended(zone, is_killed ? VMM_REASON_DESTROYED : VMM_REASON_SIGNAL,
			     ALCOVE_CODE_KILLED);
		assert_int_equal(zone->run.phase, PHASE_IDLE);
		assert_int_equal(zone->run.was_cut_short, is_killed);
	}
}

static void a_stop_resumes_a_paused_zone_so_that_it_takes_its_signal(void **state)
{
	scoped_zone struct zone *zone = run("sleep", "'stop_signal':'INT'");

	(void)state;
	assert_done(control_set_paused(zone, true, &error));
	assert_done(operation_stop(zone, OWN_WAY, &error));
	assert_ended(zone, VMM_REASON_SIGNAL, 128 + SIGINT);
}

static void a_stop_ends_a_workload_that_outlasts_its_grace(void **state)
{
	scoped_zone struct zone *zone = run("deaf", "'stop_timeout':0");

	(void)state;
	assert_done(operation_stop(zone, OWN_WAY, &error));
	assert_ended(zone, VMM_REASON_SIGNAL, ALCOVE_CODE_KILLED);
}

static void a_flush_that_was_cut_short_is_an_error_where_it_matters(void **state)
{
	scoped_zone struct zone *plain = run("unflushed", "");
	scoped_zone struct zone *writer = run("unflushed", "'mounts':[{'target':'/data'}]");
	struct removal removal = {.is_forced = true, .takes_volumes = true};

	(void)state;
	assert_refused(operation_stop(plain, OWN_WAY, &error), &error, VMM_CUT_SHORT_TEXT);
	assert_done(start_and_await(plain));
	assert_done(operation_remove(plain, &removal, &error));
	assert_refused(-1, &removal.warning, VMM_CUT_SHORT_TEXT);
	assert_refused(operation_remove(writer, &removal, &error), &error, VMM_CUT_SHORT_TEXT);
	assert_true(plain->is_removed && writer->is_removed);
}

static void only_force_removes_a_zone_that_runs(void **state)
{
	scoped_zone struct zone *zone = run("sleep", "'restart':'always'");

	(void)state;
	assert_refused(operation_remove(zone, &(struct removal){0}, &error), &error,
		       "stop it first");
	assert_done(operation_remove(zone, &(struct removal){.is_forced = true}, &error));
	assert_refused(start_and_await(zone), &error, "was removed");
	assert_int_equal(faccessat(host.zones_fd, zone->id, F_OK, 0), -1);
	assert_events("defined started stopped undefined ");
}

static void a_zone_that_asks_for_it_is_removed_at_its_end_but_not_by_a_restart(void **state)
{
	scoped_zone struct zone *zone = run("sleep", "'auto_remove':true");
	struct start start = {START_FOR(-1)};

	(void)state;
	assert_done(operation_restart(zone, OWN_WAY, &start, &error));
	assert_done(run_await_start(zone, &start, &error));
	assert_done(operation_kill(zone, SIGUSR1, &error));
	assert_ended(zone, VMM_REASON_SIGNAL, 128 + SIGUSR1);
	assert_events("defined started stopped started stopped undefined ");
}

static void a_policy_restarts_it_until_the_count_is_used_up(void **state)
{
	scoped_zone struct zone *zone = run("exit 1", "'restart':'on-failure','max_restarts':2");

	(void)state;
	await_in(zone, zone->status.runs == 3 && status_has_ended(&zone->status));
	assert_false(zone->status.is_restarting);
	assert_int_equal(zone->status.restarts, 2);
}

static void a_users_stop_calls_a_restart_off(void **state)
{
	scoped_zone struct zone *zone = run("sleep", "'restart':'always'");

	(void)state;
	assert_done(operation_kill(zone, SIGUSR1, &error));
	await_in(zone, zone->status.runs == 2);
	assert_done(operation_stop(zone, OWN_WAY, &error));
	assert_true(zone->status.is_stopped_by_user && !zone->status.is_restarting);

	/* With the lock held since the failure, it is still waiting to restart. */
	fake_host.failing = "cgroup_create";
	assert_refused(start_and_await(zone), &error, "cgroup_create fails");
	assert_true(zone->status.is_restarting);
	assert_refused(operation_remove(zone, &(struct removal){0}, &error), &error,
		       "stop it first");
	assert_done(operation_kill(zone, SIGKILL, &error));
	await_in(zone, zone->references == 2);
	assert_int_equal(zone->status.runs, 3);
}

static void a_client_that_left_takes_its_run_with_it(void **state)
{
	scoped_zone struct zone *zone = create("sleep", "'restart':'always'");
	struct start start = {START_FOR(-1)};

	(void)state;
	assert_done(operation_start(zone, &start, &error));
	operation_abandon(zone, &start);
	assert_ended(zone, VMM_REASON_DESTROYED, ALCOVE_CODE_KILLED);
	assert_false(zone->status.is_restarting);
}

static void start_in_turn(const struct zone_task *task)
{
	struct start start = {START_FOR(-1)};
	struct error ignored;

	if (!operation_start(task->zone, &start, &ignored))
		run_await_start(task->zone, &start, &ignored);
}

static void a_copy_from_a_stopped_zone_changes_no_status_and_holds_starts_back(void **state)
{
	scoped_zone struct zone *zone = create("sleep", "'isolation':'dedicated'");
	struct file_copy copy = {.path = "/"}, second = copy;

	(void)state;
	assert_done(operation_begin_copy(zone, &copy, -1, -1, &error));
	assert_true(copy.own_run && zone->run.is_for_copy && !fake_host.dedicated_zones);
	assert_done(zone_defer(zone, NULL, start_in_turn, 0, &error));
	await_in(zone, zone->waiters);
	assert_int_equal(zone->status.state, ZONE_CREATED);
	assert_done(operation_end_copy(zone, &copy, &error));
	await_in(zone, zone->status.state == ZONE_RUNNING);
	assert_done(operation_begin_copy(zone, &second, -1, -1, &error));
	assert_false(second.own_run);
	assert_events("defined started ");
}

static void a_copy_whose_run_was_destroyed_says_so(void **state)
{
	scoped_zone struct zone *zone = create("sleep", "");
	struct file_copy copy = {.path = "/", .is_inward = true};

	(void)state;
	assert_done(operation_begin_copy(zone, &copy, -1, -1, &error));
	control_abort(zone);
	assert_refused(operation_end_copy(zone, &copy, &error), &error,
		       "before its disk was flushed");
}

static void a_gateway_that_dies_is_replaced(void **state)
{
	int before = fake_host.gateways_started, port;

	close(fake_host_listen(&port));

	scoped_memory char *members = memory_printf("'publish':['%d:80']", port);
	scoped_zone struct zone *zone = run("sleep", members);

	(void)state;
	assert_int_equal(fake_host.gateways_started, before + 1);
	kill(fake_host.gateway_pid, SIGKILL);
	await_in(zone, fake_host.gateways_started == before + 2);
}

/* This comes last, since no start follows it. */
static void the_hosts_stop_leaves_restarts_to_the_next_agent(void **state)
{
	struct zone *lasting = run("sleep", "'restart':'unless-stopped'");
	struct zone *plain = run("sleep", "");

	(void)state;
	pthread_mutex_unlock(&lasting->lock);
	pthread_mutex_unlock(&plain->lock);
	assert_done(operation_stop_host(&error));
	pthread_mutex_lock(&lasting->lock);
	pthread_mutex_lock(&plain->lock);
	assert_ended(lasting, VMM_REASON_SIGNAL, 128 + SIGTERM);
	assert_true(lasting->status.is_restarting && !plain->status.is_restarting);
	assert_refused(start_and_await(plain), &error, "shutting down");
	zone_release(&plain);
	zone_release(&lasting);
}

int main(int count, char **arguments)
{
	const struct CMUnitTest tests[] = {
		lifecycle_test(a_run_goes_from_created_through_running_to_shutoff),
		lifecycle_test(a_new_zone_keeps_the_real_path_of_a_host_directory),
		lifecycle_test(a_zone_that_has_ended_starts_again),
		lifecycle_test(a_failed_boot_leaves_it_crashed_with_the_cause),
		lifecycle_test(a_vmm_that_is_killed_ends_its_run),
		lifecycle_test(a_pause_and_its_end_each_happen_once),
		lifecycle_test(an_update_is_stored_and_a_refused_one_changes_nothing),
		lifecycle_test(a_switch_that_the_vmm_refuses_changes_nothing),
		lifecycle_test(one_switch_goes_at_a_time),
		lifecycle_test(a_run_can_be_ended_or_killed_in_any_phase),
		lifecycle_test(a_stop_resumes_a_paused_zone_so_that_it_takes_its_signal),
		lifecycle_test(a_stop_ends_a_workload_that_outlasts_its_grace),
		lifecycle_test(a_flush_that_was_cut_short_is_an_error_where_it_matters),
		lifecycle_test(only_force_removes_a_zone_that_runs),
		lifecycle_test(a_zone_that_asks_for_it_is_removed_at_its_end_but_not_by_a_restart),
		lifecycle_test(a_policy_restarts_it_until_the_count_is_used_up),
		lifecycle_test(a_users_stop_calls_a_restart_off),
		lifecycle_test(a_client_that_left_takes_its_run_with_it),
		lifecycle_test(a_copy_from_a_stopped_zone_changes_no_status_and_holds_starts_back),
		lifecycle_test(a_copy_whose_run_was_destroyed_says_so),
		lifecycle_test(a_gateway_that_dies_is_replaced),
		lifecycle_test(the_hosts_stop_leaves_restarts_to_the_next_agent),
	};

	(void)count;
	fake_helper_run(arguments);
	fake_host_open(NULL);

	int result = cmocka_run_group_tests(tests, NULL, NULL);

	fake_host_remove();
	return result;
}
