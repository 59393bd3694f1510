/* The session's streams, requests and clock, and what it makes of init's reports. */
#include <errno.h>
#include <signal.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "fake_init.h"
#include "vmm/session/wall_clock.h"
#include "vmm/state/state.h"
#include "vmm/template.h"

/* Writes as Linux would, until the window closes. */
static size_t write_until_blocked(size_t packet_bytes)
{
	const struct vsock_connection *stream = &process_find(&session, MAIN)->streams[1];
	size_t total = 0;

	for (; stream->flow.received - stream->flow.consumed + packet_bytes <= VSOCK_WINDOW_BYTES;
	     total += packet_bytes) {
		assert_true(total < 2 << 20);
		send_packet(STDOUT_PORT, VIRTIO_VSOCK_OP_RW, frame.payload, packet_bytes);
	}
	return total;
}

TEST(a_stalled_client_stops_the_writer_yet_loses_nothing_and_delays_no_exit)
{
	boot();
	int client = open_client(VMM_ATTACH, 0);
	size_t written = write_until_blocked(16);

	assert_int_equal(ask((struct vmm_request){.verb = VMM_STATUS}, -1, NULL), 0);
	report(ALCOVE_REPORT_DIED, MAIN, NULL, 0);
	for (int i = 0; i < 16; i++, written += 65536)
		send_packet(STDOUT_PORT, VIRTIO_VSOCK_OP_RW, frame.payload, 65536);
	ASSERT_ENDS(report_ending(MAIN, 42, 0), VMM_REASON_EXITED, 42);
	assert_int_equal(read_to_exit(client), written);
	assert_int_equal(record.code, 42);
}

TEST(output_resumes_when_a_client_catches_up_or_leaves)
{
	boot();
	int client = open_client(VMM_ATTACH, 0);

	write_until_blocked(4096);
	while (recv(client, &frame, sizeof(frame), MSG_DONTWAIT) > 0)
		continue;
	run_main_loop();
	assert_int_not_equal(write_until_blocked(4096), 0);
	close(client);
	run_main_loop();
	assert_int_equal(process_find(&session, MAIN)->held[1].length, 0);
}

TEST(input_is_read_only_as_fast_as_the_zone_takes_it)
{
	boot();
	int client = open_client(VMM_ATTACH, VMM_STDIN | VMM_STDIN_ONCE);
	size_t sent = 0;
	size_t arrived = 0;
	const struct virtio_vsock_hdr *packet;

	for (; sent < 200000; sent += 1000) {
		stream_send(client, STREAM_STDIN, frame.payload, 1000);
		run_main_loop();
	}
	assert_in_range(process_find(&session, MAIN)->streams[0].outgoing.length, 1, 140000);
	close(client);
	connect_port(ALCOVE_INIT_STREAM_PORT(MAIN, 0));
	run_main_loop();
	while ((packet = fake_vsock_receive())->op == VIRTIO_VSOCK_OP_RW)
		arrived += packet->len;
	assert_int_equal(arrived, sent);
	assert_int_equal(packet->op, VIRTIO_VSOCK_OP_SHUTDOWN);
}

TEST(a_client_that_sends_rubbish_is_dropped)
{
	boot();
	int client = open_client(VMM_ATTACH, 0);

	assert_int_equal(write(client, "GET / HTTP/1.1\r\n", 16), 16);
	run_main_loop();
	assert_int_equal(stream_receive(client, &frame), 0);
}

TEST(an_exec_ends_alone_or_with_the_zone)
{
	struct alcove_failure failure = {127, "no\033such"};

	boot();
	int first = open_client(VMM_EXEC, 0);

	assert_order(fake_vsock_receive() + 1, ALCOVE_ORDER_EXEC, reply.process);
	report(ALCOVE_REPORT_FAILED, reply.process, &failure, sizeof(failure));
	read_to_exit(first);
	assert_int_equal(record.code, 127);
	assert_string_equal(record.text, "no?such");
	int second = open_client(VMM_EXEC, 0);

	ASSERT_ENDS(report_ending(MAIN, 0, 0), VMM_REASON_EXITED, 0);
	read_to_exit(second);
	assert_int_equal(record.code, 137);
}

TEST(requests_are_checked)
{
	struct vmm_request signal = {.verb = VMM_SIGNAL, .process = MAIN, .signal = SIGTERM};

	boot();
	assert_int_equal(ask(signal, -1, NULL), 0);
	assert_order(fake_vsock_receive() + 1, ALCOVE_ORDER_SIGNAL, MAIN);
	signal.signal = 65;
	assert_int_equal(ask(signal, -1, NULL), -1);
	signal.process = 9;
	assert_int_equal(ask(signal, -1, NULL), -1);
	assert_int_equal(zone.error.code, ENOENT);
	assert_int_equal(ask((struct vmm_request){.verb = VMM_ATTACH}, -1, NULL), -1);
	assert_int_equal(ask((struct vmm_request){.verb = VMM_EXEC}, -1, NULL), -1);
	assert_int_equal(ask((struct vmm_request){.verb = 99}, -1, NULL), -1);
	assert_int_equal(zone.error.code, ENOSYS);
}

TEST(a_pause_recalls_each_vcpu_and_its_end_corrects_the_clock)
{
	boot();
	ask((struct vmm_request){.verb = VMM_PAUSE}, -1, NULL);
	assert_int_equal(reply.state, VMM_STATE_PAUSED);
	assert_int_equal(zone.recalls, 2);
	assert_int_equal(ask((struct vmm_request){.verb = VMM_USAGE}, -1, NULL), 0);
	ask((struct vmm_request){.verb = VMM_UNPAUSE}, -1, NULL);
	assert_order(fake_vsock_receive() + 1, ALCOVE_ORDER_WAKE, 0);
}

TEST(usage_is_answered_even_if_init_is_silent)
{
	boot();
	int answer =
		vmm_send(folder, &(struct vmm_request){.verb = VMM_USAGE}, -1, NULL, &zone.error);

	run_main_loop();
	assert_in_range(loop_timeout_ms(&session), 0, 500);
	session.usage_deadline_ms = 1;
	run_main_loop();
	assert_int_equal(vmm_receive(answer, 0, &reply, &zone.error), 0);
	assert_int_equal(loop_timeout_ms(&session), -1);
}

/* Returns the step that is ordered for a zone whose clock is ahead by so much. */
static int64_t step_for(int64_t ahead_ms, uint64_t trip_ms)
{
	const struct virtio_vsock_hdr *packet;
	int64_t step_ns = 0;

	wall_clock_compare(&session);
	run_main_loop();
	assert_order(fake_vsock_receive() + 1, ALCOVE_ORDER_CLOCK, 0);
	session.clock.asked_ns -= trip_ms * NS_PER_MS;
	report(ALCOVE_REPORT_CLOCK, 0, &(uint64_t){clock_realtime_ns() + ahead_ms * NS_PER_MS}, 8);
	run_main_loop();
	if ((packet = fake_vsock_receive())) {
		memcpy(&step_ns, assert_order(packet + 1, ALCOVE_ORDER_CLOCK, 0) - 8, 8);
		report(ALCOVE_REPORT_CLOCK, 0, &(uint64_t){0}, 8);
		run_main_loop();
		assert_null(fake_vsock_receive());
	}
	return step_ns / (int64_t)NS_PER_MS;
}

TEST(a_clock_is_stepped_by_no_more_than_the_trip_proves)
{
	const int64_t hour_ms = 3600 * 1000, slack_ms = 60 * 1000;

	boot();
	assert_int_equal(step_for(0, 0), 0);
	assert_int_equal(step_for(-4000, 5000), 0);
	assert_in_range(step_for(-hour_ms, 0), hour_ms - slack_ms, hour_ms);
	assert_in_range(-step_for(hour_ms, 0), hour_ms - slack_ms, hour_ms);
	ASSERT_ENDS(report(ALCOVE_REPORT_CLOCK, 0, &(uint64_t){0}, 8), VMM_REASON_PANIC, 125);
}

TEST(rubbish_before_the_start_fails_the_boot)
{
	connect_port(ALCOVE_INIT_CONTROL_PORT);
	ASSERT_ENDS(report(ALCOVE_REPORT_STARTED, MAIN, NULL, 0), VMM_REASON_BOOT_FAILED, 125);
}

static void assert_rubbish(uint32_t type, uint32_t process, uint32_t first_word, uint32_t length)
{
	struct alcove_failure payload = {.code = first_word};

	teardown(NULL);
	setup(NULL);
	boot();
	ASSERT_ENDS(report(type, process, &payload, length), VMM_REASON_PANIC, 125);
	assert_contains(record.text, "malformed report");
}

TEST(rubbish_after_the_start_is_a_crash)
{
	assert_rubbish(0, 0, 0, 0);
	assert_rubbish(UINT32_MAX, 0, 0, 0);
	assert_rubbish(ALCOVE_REPORT_READY, 0, ALCOVE_INIT_VERSION, 4);
	assert_rubbish(ALCOVE_REPORT_ENDED, MAIN, 0, 7);
	assert_rubbish(ALCOVE_REPORT_ENDED, MAIN + 1, 0, 8);
	assert_rubbish(ALCOVE_REPORT_ENDED, MAIN, 256, 8);
	assert_rubbish(ALCOVE_REPORT_FAILED, MAIN, 0, sizeof(struct alcove_failure));
}

TEST(the_agent_believes_no_malformed_reply)
{
	struct vmm_reply forged = {.version = VMM_PROTOCOL_VERSION, .state = 9};

	assert_int_equal(vmm_receive(launch_answer, 0, &reply, &zone.error), -1);
	assert_int_equal(zone.error.code, ETIMEDOUT);
	send(session.launch_answer, &forged, sizeof(forged), 0);
	assert_int_equal(vmm_receive(launch_answer, 0, &reply, &zone.error), -1);
	assert_int_equal(zone.error.code, EPROTO);
	assert_false(vmm_exit_validate(&(struct vmm_exit){.version = 1, .reason = 11}));
	assert_false(vmm_exit_validate(&(struct vmm_exit){.version = 1, .reason = 1, .code = 256}));
}

TEST(a_template_hears_nothing_and_its_copy_is_woken_first)
{
	struct machine *machine = &zone.machine;
	struct process *first = LIST_FIRST(&session.processes);
	int file = fake_file(NULL, 0);

	session.is_template = true;
	connect_port(ALCOVE_INIT_CONTROL_PORT);
	report(ALCOVE_REPORT_READY, 0, &(uint32_t){ALCOVE_INIT_VERSION}, 4);
	assert_null(fake_vsock_receive());
	assert_int_equal(template_restore(&session, file, VMM_COPY, &zone.error), -1);
	/* Only a copy has one. */
	LIST_REMOVE(first, link);
	assert_int_equal(state_save(&session, file, false, &zone.error), 0);
	LIST_INSERT_HEAD(&session.processes, first, link);

	/* As a new VMM has them. */
	machine->vsock.device.state = (struct virtio_state){0};
	machine->ioapic.state = (struct ioapic_state){0};
	session.channel.flow = (struct vsock_flow){0};
	session.channel.phase = VSOCK_AWAITED;
	session.is_template = session.is_init_ready = false;
	zone.last_interrupt.vector = 0;
	assert_int_equal(template_restore(&session, file, VMM_COPY, &zone.error), 0);
	assert_int_equal(zone.last_interrupt.vector, FAKE_VECTOR(SLOT_VSOCK));
	assert_order(assert_order(fake_vsock_receive() + 1, ALCOVE_ORDER_WAKE, 0),
		     ALCOVE_ORDER_CREATE, MAIN);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SESSION_TEST(
			a_stalled_client_stops_the_writer_yet_loses_nothing_and_delays_no_exit),
		SESSION_TEST(output_resumes_when_a_client_catches_up_or_leaves),
		SESSION_TEST(input_is_read_only_as_fast_as_the_zone_takes_it),
		SESSION_TEST(a_client_that_sends_rubbish_is_dropped),
		SESSION_TEST(an_exec_ends_alone_or_with_the_zone),
		SESSION_TEST(requests_are_checked),
		SESSION_TEST(a_pause_recalls_each_vcpu_and_its_end_corrects_the_clock),
		SESSION_TEST(usage_is_answered_even_if_init_is_silent),
		SESSION_TEST(rubbish_before_the_start_fails_the_boot),
		SESSION_TEST(rubbish_after_the_start_is_a_crash),
		SESSION_TEST(a_clock_is_stepped_by_no_more_than_the_trip_proves),
		SESSION_TEST(the_agent_believes_no_malformed_reply),
		SESSION_TEST(a_template_hears_nothing_and_its_copy_is_woken_first),
	};

	return watch_setup() < 0 || cmocka_run_group_tests(tests, NULL, NULL);
}
