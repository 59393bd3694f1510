/* What a new agent makes of the zones that the last one left. That one is this program too. */
#include "lifecycle.h"

#include <signal.h>

#include "agent/host/admission.h"
#include "agent/lifecycle/recovery.h"
#include "base/spawn.h"

/* It dies with the zone locked, so it never hears of the run's end. */
static _Noreturn void be_last_agent(char **arguments)
{
	const char *folder = arguments[1], *command = arguments[2], *last_deed = arguments[4];
	scoped_memory char *members = memory_printf("'name':'left',%s", arguments[3]);
	struct start start = {START_FOR(-1)};
	struct vmm_reply reply;

	fake_host_open(folder);

	struct zone *zone = create(command, members);

	assert_done(operation_start(zone, &start, &error) ||
		    vmm_receive(start.answer, -1, &reply, &error));
	if (!strcmp(last_deed, "pause"))
		assert_done(vmm_receive(control_send(zone, &(struct vmm_request){.verb = VMM_PAUSE},
						     -1, NULL, &error),
					-1, &reply, &error));
	if (!strcmp(last_deed, "kill"))
		kill(zone->status.vmm_pid, SIGKILL);
	if (!strcmp(last_deed, "damage")) {
		scoped_fd int fd = store_open_folder(zone, &error);

		assert_done(file_replace(fd, "zone.json", "{", false, &error));
	}
	if (!strcmp(last_deed, "kill") || !strncmp(command, "exit", 4))
		await(!zone_run_goes_on(zone, zone->run.serial));
	_exit(0);
}

static struct zone *recover(char *command, char *members, char *last_deed)
{
	scoped_memory char *folder = fake_host_path(""), *cgroups = fake_host_path("cgroups");
	struct spawn agent = {"/proc/self/exe",
			      (char *[]){"agent", folder, command, members, last_deed, NULL},
			      .fds = (int[]){-1, STDOUT_FILENO, STDERR_FILENO}, .fd_count = 3};

	assert_int_equal(spawn_run(&agent, -1, 60000, &error), 0);
	assert_done(recovery_run(cgroups, &error));

	struct zone *zone = zones_acquire("left", &error);

	assert_done(!zone);
	return zone;
}

static void a_run_that_goes_on_is_adopted_with_all_that_it_holds(void **state)
{
	scoped_zone struct zone *zone = recover("sleep", "'cpus':0.25", "none");

	(void)state;
	assert_true(zone->status.state == ZONE_RUNNING && zone->run.phase == PHASE_RUNNING);
	assert_int_equal(admission_committed_bytes(), CONFIG_DEFAULT_BYTES);
	assert_true(fake_host.cpu_limit == 0.25);
	assert_done(operation_stop(zone, OWN_WAY, &error));
	assert_ended(zone, VMM_REASON_SIGNAL, 128 + SIGTERM);
	assert_events("stopped ");
}

static void a_pause_that_was_never_stored_is_learnt_from_the_vmm(void **state)
{
	scoped_zone struct zone *zone = recover("sleep", "'cpus':1", "pause");

	(void)state;
	assert_true(zone->status.state == ZONE_PAUSED && zone->run.phase == PHASE_PAUSED);
	assert_done(control_set_paused(zone, false, &error));
}

static void an_end_that_no_agent_saw_is_recorded(void **state)
{
	scoped_zone struct zone *zone = recover("exit 7", "'cpus':1", "none");
	scoped_memory char *spool = memory_printf("%s/vmm.spool", zone->id);

	(void)state;
	assert_ended(zone, VMM_REASON_EXITED, 7);
	assert_int_equal(faccessat(host.zones_fd, spool, F_OK, 0), -1);
	assert_events("stopped ");
}

static void a_policy_holds_for_such_an_end(void **state)
{
	scoped_zone struct zone *zone = recover("sleep", "'restart':'on-failure'", "kill");

	(void)state;
	await_in(zone, zone->status.runs == 2);
	assert_int_equal(zone->status.state, ZONE_RUNNING);
}

static void a_run_whose_record_is_damaged_goes_on_as_it_is(void **state)
{
	(void)state;
	fake_host.cpu_limit = 0;

	scoped_zone struct zone *zone = recover("sleep", "'cpus':0.25", "damage");

	assert_true(zone->config_state == CONFIG_GUESSED && zone->run.phase == PHASE_RUNNING);
	assert_true(fake_host.cpu_limit == 0 && admission_committed_bytes());
	assert_done(operation_stop(zone, OWN_WAY, &error));
	assert_refused(start_and_await(zone), &error, "is damaged");
}

int main(int count, char **arguments)
{
	const struct CMUnitTest tests[] = {
		lifecycle_test(a_run_that_goes_on_is_adopted_with_all_that_it_holds),
		lifecycle_test(a_pause_that_was_never_stored_is_learnt_from_the_vmm),
		lifecycle_test(an_end_that_no_agent_saw_is_recorded),
		lifecycle_test(a_policy_holds_for_such_an_end),
		lifecycle_test(a_run_whose_record_is_damaged_goes_on_as_it_is),
	};

	fake_helper_run(arguments);
	if (count > 1)
		be_last_agent(arguments);
	fake_host_open(NULL);

	int result = cmocka_run_group_tests(tests, NULL, NULL);

	fake_host_remove();
	return result;
}
