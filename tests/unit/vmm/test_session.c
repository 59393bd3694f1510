/* The session, between a scripted init on one side and the agent's own library on the other. */
#include <errno.h>
#include <fcntl.h>
#include <linux/virtio_mmio.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/spawn.h"
#include "base/watch.h"
#include "fake_zone.h"
#include "protocol/vmm_start.h"
#include "vmm/session/client.h"
#include "vmm/session/control.h"
#include "vmm/session/ending.h"
#include "vmm/session/orders.h"
#include "vmm/session/wall_clock.h"
#include "vmm/snapshot.h"

#define MAIN ALCOVE_MAIN_PROCESS
#define STDOUT_PORT ALCOVE_INIT_STREAM_PORT(MAIN, 1)
#define SESSION_TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

/* Runs a statement that must end the session. */
#define ASSERT_ENDS(statement, wanted_reason, wanted_code)                                         \
	do {                                                                                       \
		if (!setjmp(exited)) {                                                             \
			statement;                                                                 \
			fail_msg("the session went on");                                           \
		}                                                                                  \
		assert_true(vmm_read_exit(folder, &record));                                       \
		assert_int_equal(record.reason, wanted_reason);                                    \
		assert_int_equal(record.code, wanted_code);                                        \
	} while (0)

static struct session session;
static struct vcpus vcpus;
static struct vmm_exit record;
static struct vmm_reply reply;
static struct stream_frame frame;
static char folder_path[32];
static int folder;
static int launch_answer;
static jmp_buf exited;
static atomic_int syncs;

int __wrap_fdatasync(int fd);

int __wrap_fdatasync(int fd)
{
	(void)fd;
	syncs++;
	return 0;
}

_Noreturn void __wrap__exit(int status);

void __wrap__exit(int status)
{
	assert_int_equal(status, 0);
	longjmp(exited, 1);
}

static int setup(void **state)
{
	int answer[2];

	fake_zone_setup(state);
	fake_vsock_open();
	memcpy(folder_path, "/tmp/alcove-XXXXXX", sizeof("/tmp/alcove-XXXXXX"));
	folder = open(mkdtemp(folder_path), O_DIRECTORY);
	socketpair(AF_UNIX, SOCK_SEQPACKET, 0, answer);
	launch_answer = answer[0];
	vcpus = (struct vcpus){.machine = &zone.machine, .count = 2};
	session = (struct session){
		.machine = &zone.machine,
		.vcpus = &vcpus,
		.exit_fd = openat(folder, VMM_EXIT_NAME, O_CREAT | O_WRONLY, 0600),
		.listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0),
		.launch_answer = answer[1],
	};
	struct sockaddr_un address = spawn_socket_address(folder, VMM_SOCKET_NAME);

	assert_int_equal(bind(session.listener, (struct sockaddr *)&address, sizeof(address)), 0);
	listen(session.listener, 8);
	control_open(&session);
	orders_open(&session);
	return !process_start(&session, ALCOVE_ORDER_CREATE, fake_file("\1true", 6), &zone.error);
}

static int teardown(void **state)
{
	if (!setjmp(exited))
		session_end(&session, VMM_REASON_DESTROYED, 0, "");
	byte_queue_clear(&session.reports);
	byte_queue_clear(&session.held_orders);
	watch_close(&session.listener);
	if (session.is_nudged)
		watch_close(&session.nudge);
	file_remove_directory(AT_FDCWD, folder_path, &zone.error);
	return fake_zone_teardown(state);
}

static void run_main_loop(void)
{
	struct watch_batch batch;

	do {
		watch_wait(&batch, 0);
		watch_dispatch(&batch);
		session_tick(&session);
	} while (batch.count > 0);
}

static void send_packet(uint32_t port, uint16_t operation, const void *bytes, uint32_t length)
{
	struct virtio_vsock_hdr header = {
		.dst_port = port, .op = operation, .len = length, .buf_alloc = 1 << 18};

	if (fake_vsock_send(header, bytes) < 0)
		session_fail(&session, &zone.error);
}

static void connect_port(uint32_t port)
{
	send_packet(port, VIRTIO_VSOCK_OP_REQUEST, NULL, 0);
	assert_int_equal(fake_vsock_receive()->op, VIRTIO_VSOCK_OP_RESPONSE);
}

/* In two packets, as a stream may cut it. */
static void report(uint32_t type, uint32_t process, const void *payload, uint32_t length)
{
	struct alcove_init_header header = {type, process, length};

	send_packet(ALCOVE_INIT_CONTROL_PORT, VIRTIO_VSOCK_OP_RW, &header, sizeof(header));
	send_packet(ALCOVE_INIT_CONTROL_PORT, VIRTIO_VSOCK_OP_RW, payload, length);
}

static void report_ending(uint32_t process, uint32_t code, uint32_t flags)
{
	report(ALCOVE_REPORT_ENDED, process, &(struct alcove_ending){code, flags},
	       sizeof(struct alcove_ending));
}

/* Takes the order at the front of the bytes, and returns what follows it. */
static const char *assert_order(const void *bytes, uint32_t type, uint32_t process)
{
	struct alcove_init_header header;

	memcpy(&header, bytes, sizeof(header));
	assert_int_equal(header.type, type);
	assert_int_equal(header.process, process);
	return (const char *)bytes + sizeof(header) + header.length;
}

static void boot(void)
{
	connect_port(ALCOVE_INIT_CONTROL_PORT);
	report(ALCOVE_REPORT_READY, 0, &(uint32_t){ALCOVE_INIT_VERSION}, 4);
	assert_order(assert_order(fake_vsock_receive() + 1, ALCOVE_ORDER_WAKE, 0),
		     ALCOVE_ORDER_CREATE, MAIN);
	connect_port(STDOUT_PORT);
	report(ALCOVE_REPORT_STARTED, MAIN, NULL, 0);
	assert_int_equal(vmm_receive(launch_answer, 0, &reply, &zone.error), 0);
}

static int ask(struct vmm_request request, int stream, const struct spec *spec)
{
	int answer = vmm_send(folder, &request, stream, spec, &zone.error);

	run_main_loop();
	return vmm_receive(answer, 0, &reply, &zone.error);
}

static int open_client(enum vmm_verb verb, uint32_t flags)
{
	struct spec spec = {.bytes = "\1ls", .length = 4};
	int pair[2];

	skip_unless_root("enlarge a socket's buffer");
	assert_int_equal(vmm_stream_pair(pair, &zone.error), 0);
	assert_int_equal(ask((struct vmm_request){.verb = verb, .flags = flags}, pair[0], &spec),
			 0);
	close(pair[0]);
	return pair[1];
}

/* Reads to the exit, which goes in record. Returns the bytes of output. */
static size_t read_to_exit(int client)
{
	size_t total = 0;

	while (stream_receive(client, &frame) == 1 && frame.header.type == STREAM_STDOUT)
		total += frame.header.length;
	assert_int_equal(frame.header.type, STREAM_EXIT);
	memcpy(&record, frame.payload, sizeof(record));
	assert_int_equal(stream_receive(client, &frame), 0);
	return total;
}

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
	assert_in_range(session_timeout_ms(&session), 0, 500);
	session.usage_deadline_ms = 1;
	run_main_loop();
	assert_int_equal(vmm_receive(answer, 0, &reply, &zone.error), 0);
	assert_int_equal(session_timeout_ms(&session), -1);
}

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

TEST(a_silent_init_fails_the_boot)
{
	ending_await_boot(&session, 60000);
	zone.machine.disks.work_bytes += 1 << 20;
	wear_patience_out();
	ASSERT_ENDS(wear_patience_out(), VMM_REASON_BOOT_FAILED, 125);
	assert_int_equal(vmm_receive(launch_answer, 0, &reply, &zone.error), -1);
	assert_contains(zone.error.message, "did not answer in time");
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
	assert_rubbish(ALCOVE_REPORT_ENDED, MAIN, 0, 9);
	assert_rubbish(ALCOVE_REPORT_ENDED, MAIN + 1, 0, 8);
	assert_rubbish(ALCOVE_REPORT_ENDED, MAIN, 256, 8);
	assert_rubbish(ALCOVE_REPORT_FAILED, MAIN, 0, sizeof(struct alcove_failure));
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
	assert_in_range(session_timeout_ms(&session), 0, 4000);
	syncs = 0;
	session.log_sync_ms = 1;
	run_main_loop();
	while (session.is_log_syncing)
		sched_yield();
	assert_int_equal(syncs, 2);
	assert_int_equal(session_timeout_ms(&session), -1);
	send_packet(STDOUT_PORT, VIRTIO_VSOCK_OP_RW, "more", 4);
	ASSERT_ENDS(report_ending(MAIN, 0, 0), VMM_REASON_EXITED, 0);
	assert_int_equal(syncs, 4);
}

TEST(a_dry_pool_is_the_hosts_doing)
{
	ASSERT_ENDS(session_fail(&session, &(struct error){.code = EFAULT}), VMM_REASON_HOST_MEMORY,
		    137);
}

TEST(the_agent_believes_no_malformed_reply)
{
	struct vmm_reply forged = {.version = VMM_PROTOCOL_VERSION, .state = 9};

	assert_int_equal(vmm_receive(launch_answer, 0, &reply, &zone.error), -1);
	assert_int_equal(zone.error.code, ETIMEDOUT);
	send(session.launch_answer, &forged, sizeof(forged), 0);
	assert_int_equal(vmm_receive(launch_answer, 0, &reply, &zone.error), -1);
	assert_int_equal(zone.error.code, EPROTO);
	assert_false(vmm_exit_validate(&(struct vmm_exit){.version = 1, .reason = 10}));
	assert_false(vmm_exit_validate(&(struct vmm_exit){.version = 1, .reason = 1, .code = 256}));
}

TEST(a_template_hears_nothing_and_its_copy_is_woken_first)
{
	struct machine *machine = &zone.machine;
	int file = fake_file(NULL, 0);

	session.is_template = true;
	connect_port(ALCOVE_INIT_CONTROL_PORT);
	report(ALCOVE_REPORT_READY, 0, &(uint32_t){ALCOVE_INIT_VERSION}, 4);
	assert_null(fake_vsock_receive());
	assert_int_equal(snapshot_restore(&session, file, &zone.error), -1);
	assert_int_equal(snapshot_save(&session, file, &zone.error), 0);

	/* As a new VMM has them. */
	machine->vsock.device.state = (struct virtio_state){0};
	machine->ioapic.state = (struct ioapic_state){0};
	session.channel.flow = (struct vsock_flow){0};
	session.channel.phase = VSOCK_AWAITED;
	session.is_template = session.is_init_ready = false;
	zone.last_interrupt.vector = 0;
	assert_int_equal(snapshot_restore(&session, file, &zone.error), 0);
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
		SESSION_TEST(a_timeout_kills_the_workload_whatever_code_comes_back),
		SESSION_TEST(a_timeout_needs_no_help_from_the_zone),
		SESSION_TEST(a_silent_init_fails_the_boot),
		SESSION_TEST(rubbish_before_the_start_fails_the_boot),
		SESSION_TEST(rubbish_after_the_start_is_a_crash),
		SESSION_TEST(a_flush_that_makes_progress_is_never_cut),
		SESSION_TEST(a_flush_that_fails_is_an_error_unless_the_disk_is_to_go),
		SESSION_TEST(a_clock_is_stepped_by_no_more_than_the_trip_proves),
		SESSION_TEST(output_and_the_exit_wait_until_the_log_has_room),
		SESSION_TEST(only_an_urgent_end_gives_up_on_a_full_disk),
		SESSION_TEST(a_durable_log_is_synced_within_seconds_and_at_the_end),
		SESSION_TEST(a_dry_pool_is_the_hosts_doing),
		SESSION_TEST(the_agent_believes_no_malformed_reply),
		SESSION_TEST(a_template_hears_nothing_and_its_copy_is_woken_first),
	};

	return watch_setup() < 0 || cmocka_run_group_tests(tests, NULL, NULL);
}
