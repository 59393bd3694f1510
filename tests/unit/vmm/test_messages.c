/* Messages from a later release are read as far as they are known. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>

#include "base/scope.h"
#include "base/spawn.h"
#include "fake_init.h"
#include "protocol/gateway.h"
#include "protocol/vmm_start.h"

#define GROWTH 24

static char grown[MESSAGE_MAX_BYTES];

/* Fills grown with the message, and then with members that nobody here knows. */
static size_t grow(const void *message, size_t length)
{
	memset(grown, '+', sizeof(grown));
	memcpy(grown, message, length);
	return length + GROWTH;
}

TEST(a_message_is_cut_or_padded_but_never_below_its_first_size)
{
	char message[4] = "????";

	assert_true(message_take(message, 4, 2, "abcdef", 6));
	assert_memory_equal(message, "abcd", 4);
	assert_true(message_take(message, 4, 2, message, 2));
	assert_memory_equal(message, "ab\0\0", 4);
	assert_false(message_take(message, 4, 2, "a", 1));
	assert_memory_equal(message, "\0\0\0\0", 4);
	assert_false(message_take(message, 4, 0, "", -1));
}

static size_t length_of_a_reply(void)
{
	int ends[2];

	assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);

	scoped_fd int vmm = ends[0], agent = ends[1];

	session_reply(&session, vmm, 0, NULL);
	return (size_t)recv(agent, grown, sizeof(grown), 0);
}

/* Running helpers and stored records depend on them. */
TEST(first_sizes_never_change)
{
	assert_int_equal(VMM_REQUEST_FIRST_BYTES, 24);
	assert_int_equal(VMM_REPLY_FIRST_BYTES, 336);
	assert_int_equal(VMM_EXIT_FIRST_BYTES, 280);
	assert_int_equal(VMM_SETTINGS_FIRST_BYTES, 104);
	assert_int_equal(VMM_QUESTION_FIRST_BYTES, 8192);
	assert_int_equal(GATEWAY_REQUEST_FIRST_BYTES, 16);
}

TEST(a_reply_is_sent_whole)
{
	assert_int_equal(length_of_a_reply(), sizeof(struct vmm_reply));
}

static int send_grown_request(size_t length)
{
	struct sockaddr_un address = spawn_socket_address(folder, VMM_SOCKET_NAME);
	scoped_fd int vmm = socket(AF_UNIX, SOCK_SEQPACKET, 0);

	assert_int_equal(connect(vmm, (struct sockaddr *)&address, sizeof(address)), 0);
	send(vmm, grown, length, 0);
	run_main_loop();
	return vmm_receive(vmm, 0, &reply, &zone.error);
}

TEST(a_vmm_obeys_a_longer_request)
{
	struct vmm_request pause = {.version = VMM_PROTOCOL_VERSION, .verb = VMM_PAUSE};
	size_t length = grow(&pause, sizeof(pause));

	boot();
	assert_int_equal(send_grown_request(VMM_REQUEST_FIRST_BYTES - 1), -1);
	assert_int_equal(reply.state, VMM_STATE_RUNNING);
	assert_int_equal(send_grown_request(length), 0);
	assert_int_equal(reply.state, VMM_STATE_PAUSED);
}

TEST(a_vmm_passes_on_a_longer_signal_frame)
{
	boot();
	scoped_fd int client = open_client(VMM_ATTACH, 0);

	stream_send(client, STREAM_SIGNAL, grown, grow(&(uint32_t){SIGHUP}, 4));
	run_main_loop();

	const struct virtio_vsock_hdr *packet = fake_vsock_receive();

	assert_non_null(packet);
	assert_memory_equal(assert_order(packet + 1, ALCOVE_ORDER_SIGNAL, MAIN) - 4,
			    &(uint32_t){SIGHUP}, 4);
}

TEST(a_vmm_takes_a_longer_report)
{
	boot();
	report(ALCOVE_REPORT_USAGE, 0, grown,
	       grow(&(struct alcove_usage){.pids = 3}, sizeof(session.usage)));
	assert_int_equal(session.usage.pids, 3);
	ASSERT_ENDS(report(ALCOVE_REPORT_ENDED, MAIN, grown,
			   grow(&(struct alcove_ending){.code = 7}, 8)),
		    VMM_REASON_EXITED, 7);
}

TEST(a_vmm_passes_a_longer_lookup_to_the_relay_and_the_answer_back)
{
	struct alcove_lookup lookup = {.asker = 7, .length = 1, .query = "?"};
	int link[2];

	boot();
	/* With no relay, it is dropped. */
	report(ALCOVE_REPORT_LOOKUP, 0, &lookup, sizeof(lookup));
	assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, link), 0);

	scoped_fd int relay = link[0], vmms = link[1];

	assert_int_equal(ask((struct vmm_request){.verb = VMM_RESOLVER}, vmms, NULL), 0);
	lookup.asker++;
	report(ALCOVE_REPORT_LOOKUP, 0, grown, grow(&lookup, sizeof(lookup)));
	assert_int_equal(recv(relay, grown, sizeof(grown), MSG_DONTWAIT), sizeof(lookup));
	assert_memory_equal(grown, &lookup, sizeof(lookup));
	send(relay, "answer", 6, 0);
	run_main_loop();

	const struct virtio_vsock_hdr *packet = fake_vsock_receive();

	assert_non_null(packet);
	assert_memory_equal(assert_order(packet + 1, ALCOVE_ORDER_ANSWER, 0) - 6, "answer", 6);
	scope_close(&relay);
	run_main_loop();
	assert_false(session.has_resolver);
}

TEST(a_vmm_does_not_wait_for_an_endless_report)
{
	struct alcove_init_header header = {ALCOVE_REPORT_USAGE, 0, MESSAGE_MAX_BYTES + 1};

	boot();
	ASSERT_ENDS(
		send_packet(ALCOVE_INIT_CONTROL_PORT, VIRTIO_VSOCK_OP_RW, &header, sizeof(header)),
		VMM_REASON_PANIC, 125);
}

TEST(the_agent_takes_a_longer_reply_and_question)
{
	struct vmm_reply paused = {.version = VMM_PROTOCOL_VERSION, .state = VMM_STATE_PAUSED};
	struct alcove_question question = {.kind = ALCOVE_ASK_TOKEN};

	send(session.launch_answer, grown, grow(&paused, sizeof(paused)), 0);
	assert_int_equal(vmm_receive(launch_answer, 0, &reply, &zone.error), 0);
	assert_int_equal(reply.state, VMM_STATE_PAUSED);
	send(session.launch_answer, grown, VMM_REPLY_FIRST_BYTES - 1, 0);
	assert_int_equal(vmm_receive(launch_answer, 0, &reply, &zone.error), -1);
	send(session.launch_answer, grown, grow(&question, sizeof(question)), 0);
	question.kind = 0;
	assert_int_equal(vmm_receive_question(launch_answer, &question, &zone.error), 0);
	assert_int_equal(question.kind, ALCOVE_ASK_TOKEN);
}

TEST(a_longer_exit_is_read_from_its_file_and_its_frame)
{
	struct vmm_exit exit = process_make_exit(VMM_REASON_OOM, 137, "");

	frame.header = (struct stream_header){STREAM_EXIT, grow(&exit, sizeof(exit))};
	memcpy(frame.payload, grown, frame.header.length);
	assert_true(vmm_exit_from_frame(&frame, &record));
	assert_int_equal(record.code, 137);
	assert_true(pwrite(session.exit_fd, grown, frame.header.length, 0) > 0);
	assert_true(vmm_read_exit(folder, &record));
	assert_int_equal(record.reason, VMM_REASON_OOM);
	frame.header.length = VMM_EXIT_FIRST_BYTES - 1;
	assert_false(vmm_exit_from_frame(&frame, &record));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SESSION_TEST(a_message_is_cut_or_padded_but_never_below_its_first_size),
		SESSION_TEST(first_sizes_never_change),
		SESSION_TEST(a_reply_is_sent_whole),
		SESSION_TEST(a_vmm_obeys_a_longer_request),
		SESSION_TEST(a_vmm_passes_on_a_longer_signal_frame),
		SESSION_TEST(a_vmm_takes_a_longer_report),
		SESSION_TEST(a_vmm_passes_a_longer_lookup_to_the_relay_and_the_answer_back),
		SESSION_TEST(a_vmm_does_not_wait_for_an_endless_report),
		SESSION_TEST(the_agent_takes_a_longer_reply_and_question),
		SESSION_TEST(a_longer_exit_is_read_from_its_file_and_its_frame),
	};

	return watch_setup() < 0 || cmocka_run_group_tests(tests, NULL, NULL);
}
