/* States, reasons and restart policies. */
#include "configs.h"

#include "agent/model/status.h"
#include "base/clock.h"

/* Plays one run, and returns whether another is to follow. */
static bool play(struct zone_status *status, const char *config_text, uint32_t code, int length_ms)
{
	scoped_config struct zone_config *config = config_of(config_text);
	struct vmm_exit exit = {.reason = VMM_REASON_EXITED,
				.code = code,
				.realtime_ns = (uint64_t)(1000 + length_ms) * NS_PER_MS};

	status_begin_run(status, "boot-1", 1000);
	status_end_run(status, &exit);
	status_plan_restart(status, config);
	return status->is_restarting;
}

static void on_failure_stops_at_success_or_at_its_count(void **state)
{
	const char *twice = "'restart':'on-failure','max_restarts':2";
	struct zone_status status = {0};

	(void)state;
	assert_false(play(&status, "", 1, 0));
	assert_false(play(&status, twice, 0, 0));
	assert_true(play(&status, twice, 1, 0));
	assert_true(play(&status, twice, 1, 0));
	assert_false(play(&status, twice, 1, 0));
	assert_int_equal(status.restarts, 2);
	assert_true(play(&status, twice, 1, 0));
	assert_int_equal(status.restarts, 0);
}

static void the_backoff_doubles_until_a_run_lasts(void **state)
{
	const char *always = "'restart':'always'";
	struct zone_status status = {0};

	(void)state;
	for (int64_t expected_ms = 100; expected_ms < 60000; expected_ms *= 2) {
		assert_true(play(&status, always, 0, 5));
		assert_int_equal(status.backoff_ms, expected_ms);
	}
	play(&status, always, 0, 5);
	assert_int_equal(status.backoff_ms, 60000);
	play(&status, always, 0, 10000);
	assert_int_equal(status.backoff_ms, 100);
}

static void a_users_stop_holds_except_for_always_after_a_boot(void **state)
{
	scoped_config struct zone_config *always = config_of("'restart':'always'");
	struct zone_status status = {0};

	(void)state;
	assert_false(status_starts_at_boot(&status, RESTART_ALWAYS, "boot-2"));
	play(&status, "", 0, 0);
	status.is_stopped_by_user = true;
	status_plan_restart(&status, always);
	assert_false(status.is_restarting);
	assert_false(status_starts_at_boot(&status, RESTART_ALWAYS, "boot-1"));
	assert_true(status_starts_at_boot(&status, RESTART_ALWAYS, "boot-2"));
	assert_false(status_starts_at_boot(&status, RESTART_UNLESS_STOPPED, "boot-2"));
}

static void assert_ending(enum vmm_reason reason, const char *name, int state_code, int reason_code)
{
	scoped_json cJSON *object = cJSON_CreateObject();
	struct zone_status status = {.vmm_pid = 7};

	status_end_run(&status, &(struct vmm_exit){.reason = reason});
	status_describe(&status, object);
	assert_string_equal(json_string(object, "state", ""), name);
	assert_int_equal(json_integer(object, "state_code", -1), state_code);
	assert_int_equal(json_integer(object, "reason_code", -1), reason_code);
	assert_true(cJSON_IsNull(json_get(object, "vmm_pid")));
}

static void endings_have_libvirts_values(void **state)
{
	(void)state;
	assert_ending(VMM_REASON_OOM, "shutoff", 5, VIR_DOMAIN_SHUTOFF_SHUTDOWN);
	assert_ending(VMM_REASON_TIMEOUT, "shutoff", 5, VIR_DOMAIN_SHUTOFF_DESTROYED);
	assert_ending(VMM_REASON_HOST_MEMORY, "shutoff", 5, VIR_DOMAIN_SHUTOFF_FAILED);
	assert_ending(VMM_REASON_PANIC, "crashed", 6, VIR_DOMAIN_CRASHED_PANICKED);
}

/* Stores of version 1 hold this, so it must stay readable. */
static void the_stored_form_is_stable(void **state)
{
	const char *text =
		"{'state':5,'runs':3,'restarts':2,'backoff_ms':400,'started_ms':1700000000001,"
		"'stopped_by_user':true,'restarting':true,'boot_id':'b',"
		"'finished_ms':1700000000002,'reason':3,'exit_code':137,'message':'m'}";
	scoped_json cJSON *stored = json_of(text);
	scoped_json cJSON *unknown = json_of("{'state':2}");
	struct zone_status status;
	struct error error;

	(void)state;
	assert_int_equal(status_decode(stored, &status, &error), 0);
	assert_int_equal(status.reason, VMM_REASON_OOM);

	scoped_json cJSON *again = status_encode(&status);

	assert_json(again, text);
	assert_refused(status_decode(unknown, &status, &error), &error, "no valid state");
}

/* Each row is a phase, and each column an event in the order of the enum. A dot is a refusal. */
static void a_phase_moves_only_as_the_table_says(void **state)
{
	static const char letters[] = {
		[PHASE_IDLE] = 'I',    [PHASE_STARTING] = 'S', [PHASE_RUNNING] = 'R',
		[PHASE_PAUSING] = 'p', [PHASE_PAUSED] = 'P',   [PHASE_RESUMING] = 'r',
		[PHASE_KILLED] = 'K'};
	static const char *const expected[] = {
		[PHASE_IDLE] = "S........",    [PHASE_STARTING] = ".R.....KI",
		[PHASE_RUNNING] = "..Pp...KI", [PHASE_PAUSING] = ".....PRKI",
		[PHASE_PAUSED] = "....r..KI",  [PHASE_RESUMING] = ".....RPKI",
		[PHASE_KILLED] = ".......KI",
	};

	(void)state;
	for (enum run_phase from = 0; from <= PHASE_KILLED; from++) {
		char row[RUN_ENDS + 2] = "";

		for (enum run_event event = 0; event <= RUN_ENDS; event++) {
			enum run_phase phase = from;

			row[event] = phase_step(&phase, event) ? letters[phase] : '.';
			assert_true(row[event] != '.' || phase == from);
		}
		assert_string_equal(row, expected[from]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(on_failure_stops_at_success_or_at_its_count),
		cmocka_unit_test(the_backoff_doubles_until_a_run_lasts),
		cmocka_unit_test(a_users_stop_holds_except_for_always_after_a_boot),
		cmocka_unit_test(endings_have_libvirts_values),
		cmocka_unit_test(a_phase_moves_only_as_the_table_says),
		cmocka_unit_test(the_stored_form_is_stable),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
