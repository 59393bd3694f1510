/* How a run ends: when it is asked to, when it makes no progress, and when dom0 has no room. */
#include <errno.h>
#include <fcntl.h>
#include <sched.h>

#include "fake_init.h"

static void pass_deadline(void)
{
	session.deadline_ms = 1;
	run_main_loop();
}

/* With one millisecond left, and a step gone by. */
static void wear_patience_out(void)
{
	session.patience.left_ms = 1;
	session.patience.last.time_ms -= PATIENCE_STEP_MS;
	run_main_loop();
}

TEST(a_timeout_kills_the_workload_whatever_code_comes_back)
{
	boot();
	pass_deadline();
	assert_order(fake_vsock_receive() + 1, ALCOVE_ORDER_END, 0);
	ASSERT_ENDS(report_ending(MAIN, 0, 0), VMM_REASON_TIMEOUT, 137);
	assert_null(strstr(record.text, VMM_CUT_SHORT_TEXT));
}

TEST(a_timeout_that_passes_during_the_flush_leaves_the_workloads_own_ending)
{
	boot();
	report(ALCOVE_REPORT_DIED, MAIN, NULL, 0);
	pass_deadline();
	assert_order(fake_vsock_receive() + 1, ALCOVE_ORDER_END, 0);
	ASSERT_ENDS(report_ending(MAIN, 3, 0), VMM_REASON_EXITED, 3);
}

TEST(a_timeout_needs_no_help_from_the_zone)
{
	boot();
	pass_deadline();
	ASSERT_ENDS(wear_patience_out(), VMM_REASON_TIMEOUT, 137);
	assert_contains(record.text, VMM_CUT_SHORT_TEXT);
}

TEST(a_flush_that_makes_progress_is_never_cut)
{
	boot();
	ask((struct vmm_request){.verb = VMM_PAUSE}, -1, NULL);
	assert_int_equal(ask((struct vmm_request){.verb = VMM_END}, -1, NULL), 0);
	assert_int_equal(reply.state, VMM_STATE_RUNNING);
	assert_order(fake_vsock_receive() + 1, ALCOVE_ORDER_END, 0);
	assert_int_equal(ask((struct vmm_request){.verb = VMM_PAUSE}, -1, NULL), -1);
	for (int step = 0; step < 100; step++) {
		zone.machine.disks.work_bytes += 1 << 20;
		wear_patience_out();
	}
	ASSERT_ENDS(report_ending(MAIN, 137, ALCOVE_ENDING_SIGNAL), VMM_REASON_SIGNAL, 137);
	assert_string_equal(record.text, "");
}

TEST(a_flush_that_fails_is_an_error_unless_the_disk_is_to_go)
{
	struct vmm_request removal = {
		.verb = VMM_END, .flags = VMM_DISPOSABLE, .reason = VMM_REASON_DESTROYED};

	boot();
	ASSERT_ENDS(report_ending(MAIN, 0, ALCOVE_ENDING_UNFLUSHED), VMM_REASON_EXITED, 125);
	assert_contains(record.text, "cannot flush");
	teardown(NULL);
	setup(NULL);
	boot();
	ask(removal, -1, NULL);
	ASSERT_ENDS(report_ending(MAIN, 0, ALCOVE_ENDING_UNFLUSHED), VMM_REASON_DESTROYED, 137);
	assert_string_equal(record.text, "");
}

TEST(a_request_that_waits_for_a_page_holds_no_urgent_end_up)
{
	boot();
	zone.machine.disks.serving = 1;
	zone.shortages = ALCOVE_SHORT_NEARLY_DRY;
	ask((struct vmm_request){.verb = VMM_STATUS}, -1, NULL);
	assert_int_equal(reply.waits, VMM_WAITS_FOR_MEMORY);
	ask((struct vmm_request){.verb = VMM_END, .flags = VMM_URGENT}, -1, NULL);
	ASSERT_ENDS(wear_patience_out(), VMM_REASON_DESTROYED, 137);
	assert_contains(record.text, "no memory left");
}

TEST(an_ending_zone_gets_only_a_little_of_the_last_of_the_reserve)
{
	int shares = 0;

	boot();
	zone.shortages = ALCOVE_SHORT_NEARLY_DRY;
	ask((struct vmm_request){.verb = VMM_END}, -1, NULL);
	while (shares < 100 && shortage_await_memory(&zone.machine.shortage, false))
		shares++;
	assert_in_range(shares, 1, 8);
	zone.shortages = ALCOVE_SHORT_OVERDRAWN;
	assert_int_equal(shortage_await_memory(&zone.machine.shortage, false), ALCOVE_RUN_FORGIVE);
}

TEST(a_silent_init_fails_the_boot)
{
	ending_await_boot(&session, 60000);
	zone.machine.disks.work_bytes += 1 << 20;
	wear_patience_out();
	ASSERT_ENDS(wear_patience_out(), VMM_REASON_BOOT_FAILED, 125);
	assert_int_equal(vmm_receive(launch_answer, 0, &reply, &zone.error), -1);
	assert_contains(zone.error.message, "did not answer in time");
}

/* The log's files are full until make_room(). */
static void boot_with_a_full_log(void)
{
	static struct zone_log_writer log;
	int full = open("/dev/full", O_RDWR);

	zone_log_resume(&log, (int[]){full, full}, 1 << 20, &zone.error);
	session.log = &log;
	boot();
	send_packet(STDOUT_PORT, VIRTIO_VSOCK_OP_RW, "last", 4);
}

static void make_room(void)
{
	dup2(fake_file(NULL, 0), session.log->end.fds[0]);
	session.log_retry_ms = 1;
	run_main_loop();
}

TEST(output_and_the_exit_wait_until_the_log_has_room)
{
	struct zone_log_record logged;

	boot_with_a_full_log();
	ask((struct vmm_request){.verb = VMM_STATUS}, -1, NULL);
	assert_int_equal(reply.waits, VMM_WAITS_FOR_DISK);
	report_ending(MAIN, 7, 0);
	run_main_loop();
	ASSERT_ENDS(make_room(), VMM_REASON_EXITED, 7);

	struct zone_log_reader reader = {{session.log->end.fds[0], session.log->end.fds[1]}, 0, 0};

	assert_int_equal(zone_log_read(&reader, &logged, frame.payload, &zone.error), 1);
	assert_memory_equal(frame.payload, "last", logged.length);
}

TEST(only_an_urgent_end_gives_up_on_a_full_disk)
{
	boot_with_a_full_log();
	int client = open_client(VMM_ATTACH, 0);

	ask((struct vmm_request){.verb = VMM_END}, -1, NULL);
	report_ending(MAIN, 7, 0);
	ASSERT_ENDS(ask((struct vmm_request){.verb = VMM_END, .flags = VMM_URGENT}, -1, NULL),
		    VMM_REASON_EXITED, 7);
	assert_contains(record.text, "no room for the end of the log");
	assert_int_equal(read_to_exit(client), 4);
}

TEST(a_durable_log_is_synced_within_seconds_and_at_the_end)
{
	session.is_log_durable = true;
	boot_with_a_full_log();
	make_room();
	assert_in_range(loop_timeout_ms(&session), 0, 4000);
	syncs = 0;
	session.log_sync_ms = 1;
	run_main_loop();
	while (session.is_log_syncing)
		sched_yield();
	assert_int_equal(syncs, 2);
	assert_int_equal(loop_timeout_ms(&session), -1);
	send_packet(STDOUT_PORT, VIRTIO_VSOCK_OP_RW, "more", 4);
	ASSERT_ENDS(report_ending(MAIN, 0, 0), VMM_REASON_EXITED, 0);
	assert_int_equal(syncs, 4);
}

TEST(a_dry_pool_is_the_hosts_doing)
{
	ASSERT_ENDS(ending_fail(&session, &(struct error){.code = EFAULT}), VMM_REASON_HOST_MEMORY,
		    137);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SESSION_TEST(a_timeout_kills_the_workload_whatever_code_comes_back),
		SESSION_TEST(
			a_timeout_that_passes_during_the_flush_leaves_the_workloads_own_ending),
		SESSION_TEST(a_timeout_needs_no_help_from_the_zone),
		SESSION_TEST(a_flush_that_makes_progress_is_never_cut),
		SESSION_TEST(a_flush_that_fails_is_an_error_unless_the_disk_is_to_go),
		SESSION_TEST(a_request_that_waits_for_a_page_holds_no_urgent_end_up),
		SESSION_TEST(an_ending_zone_gets_only_a_little_of_the_last_of_the_reserve),
		SESSION_TEST(a_silent_init_fails_the_boot),
		SESSION_TEST(output_and_the_exit_wait_until_the_log_has_room),
		SESSION_TEST(only_an_urgent_end_gives_up_on_a_full_disk),
		SESSION_TEST(a_durable_log_is_synced_within_seconds_and_at_the_end),
		SESSION_TEST(a_dry_pool_is_the_hosts_doing),
	};

	return watch_setup() < 0 || cmocka_run_group_tests(tests, NULL, NULL);
}
