/* The stack's TCP, segment by segment: handshakes, resets, hand-overs and delayed ACKs. */
#include <poll.h>

#include "base/clock.h"
#include "base/scope.h"
#include "tcp_ends.h"

#define RETRY_TICKS 10
#define WAIT_MS 10000

static void await_socket(int fd, short events)
{
	assert_int_equal(poll(&(struct pollfd){fd, events, 0}, 1, WAIT_MS), 1);
	fake_link_serve();
}

static void far_end_says(const char *text)
{
	assert_int_equal(write(broker.sockets[1], text, strlen(text)), strlen(text));
	await_socket(broker.sockets[0], POLLIN);
}

static void expect_text(const char *text)
{
	struct fake_segment segment = expect(TH_ACK);

	assert_int_equal(segment.header.sequence, zone.peers_first + zone.received);
	assert_string_equal((const char *)segment.payload, text);
	zone.received += segment.length;
}

static void far_end_resets(void)
{
	assert_false(
		connect(broker.sockets[1], &(struct sockaddr){AF_UNSPEC}, sizeof(struct sockaddr)));
	await_socket(broker.sockets[0], 0);
}

TEST(a_refused_syn_is_reset_and_so_is_a_stray_segment)
{
	say_syn(TH_SYN, 1460);
	order(WIRE_RESET, broker.sockets, 0);
	assert_int_equal(expect(TH_RST | TH_ACK).header.acknowledged, FIRST_SEQUENCE + 1);
	zone.peers_first = 77;
	say(5, TH_ACK);
	assert_int_equal(expect(TH_RST).header.sequence, 77);
	say(0, TH_RST);
	assert_int_equal(fake_link.count + fake_link.stack.count, 0);
}

TEST(a_syn_that_crosses_its_refusal_is_no_new_attempt)
{
	say_syn(TH_SYN, 1460);
	order(WIRE_RESET, broker.sockets, 0);
	expect(TH_RST | TH_ACK);
	say_syn(TH_SYN, 1460);
	expect(TH_RST | TH_ACK);
	assert_int_equal(fake_link.stack.count, 0);
}

TEST(a_lost_syn_is_sent_again_either_way_and_not_for_ever)
{
	make_sockets(true);
	order(WIRE_INBOUND, broker.sockets, 1);

	uint32_t first = expect(TH_SYN).header.sequence;

	tick(RETRY_TICKS);
	assert_int_equal(expect(TH_SYN).header.sequence, first);
	tick(300 * RETRY_TICKS);
	hear_stack();
	assert_true((broker.news & NEWS_RESET) && !fake_link.stack.count);
	while (fake_link.count)
		fake_link_take(0);
	say_syn(TH_SYN, 1460);
	order(WIRE_ACCEPT, broker.sockets, 1);
	first = expect(TH_SYN | TH_ACK).header.sequence;
	say_syn(TH_SYN, 1460);
	assert_int_equal(expect(TH_SYN | TH_ACK).header.sequence, first);
}

/* As a server with a full backlog does: it drops the ACK and the request, and asks again. */
TEST(a_client_of_the_zones_outlasts_a_dropped_handshake)
{
	make_sockets(true);
	order(WIRE_INBOUND, broker.sockets, 1);
	zone.peers_first = expect(TH_SYN).header.sequence + 1;
	far_end_says("early");
	assert_int_equal(fake_link.count, 0);
	say_syn(TH_SYN | TH_ACK, 1460);
	assert_string_equal((const char *)expect(TH_ACK).payload, "early");
	say_syn(TH_SYN | TH_ACK, 1460);
	expect(TH_ACK);
	tick(RETRY_TICKS);
	expect_text("early");
}

TEST(clients_of_one_port_are_called_in_turns)
{
	make_sockets(false);
	for (uint16_t i = 0; i < 4; i++) {
		struct tuple client = {FAKE_REMOTE_ADDRESS, FAKE_REMOTE_PORT + i,
				       i < 3 ? PORT : PORT + 1, i};

		wire_send_fds(&fake_link.broker, (struct wire_header){WIRE_INBOUND, client},
			      broker.sockets, 1);
		fake_link_serve();
		/* The first numbers follow the clock, and tell the clients apart. */
		for (uint64_t start = clock_monotonic_ms(); clock_monotonic_ms() < start + 2;)
			continue;
	}
	fake_link_serve();
	assert_int_equal(fake_link.count, 2);
	zone.peers_first = expect(TH_SYN).header.sequence + 1;
	expect(TH_SYN);
	for (int turn = 0; turn < 3; turn++) {
		tick(2);
		assert_int_equal(fake_link.count, 1);
		assert_int_equal(expect(TH_SYN).header.sequence + 1 == zone.peers_first, turn == 2);
	}
	say(0, TH_RST | TH_ACK);
	expect(TH_SYN);
	assert_int_equal(fake_link.count, 0);
}

TEST(the_zone_gets_what_came_before_a_reset_and_no_clean_end)
{
	open_connection(true, 1460);
	fake_link.buffers = 0;
	far_end_says("too large");
	far_end_resets();
	fake_link.buffers = SIZE_MAX;
	fake_link_serve();
	expect_text("too large");
	assert_int_equal(expect(TH_RST | TH_ACK).header.sequence, zone.peers_first + zone.received);
	hear_stack();
	assert_true((broker.news & NEWS_RESET) && !fake_link.count && !fake_link.stack.count);
}

TEST(a_reset_passes_a_shut_window)
{
	zone.window = 0;
	open_connection(true, 1460);
	far_end_says("unread");
	far_end_resets();
	expect(TH_RST | TH_ACK);
}

TEST(a_zones_reset_is_passed_on_unless_it_had_closed)
{
	for (int has_closed = 0; has_closed < 2; has_closed++) {
		open_connection(true, 1460);
		say(4, TH_ACK | (has_closed ? TH_FIN : 0));
		say(0, TH_RST);
		hear_stack();
		assert_int_equal(broker.news & (NEWS_LEFT | NEWS_RESET),
				 has_closed ? NEWS_LEFT : NEWS_RESET);
		tear_down(NULL);
		set_up(NULL);
	}
}

TEST(a_lost_broker_leaves_a_reset_and_no_clean_end)
{
	open_connection(false, 1460);
	close(take_fd(&broker.sockets[1]));
	fake_link_serve();
	assert_int_equal(fake_link.count, 0);
	shutdown(fake_link.broker.fd, SHUT_RDWR);
	fake_link_serve();
	expect(TH_RST | TH_ACK);
	assert_false(stack_takes_frames(&fake_link.stack));
}

TEST(a_hand_over_keeps_the_order_of_bytes_both_ways)
{
	char bytes[20];

	open_connection(false, 1460);
	far_end_says("relayed");
	expect_text("relayed");
	say(10, TH_ACK);
	assert_int_equal(read(broker.sockets[1], bytes, 4), 4);
	say(5, TH_ACK | TH_FIN);
	expect(TH_ACK);
	close(broker.sockets[0]);
	close(broker.sockets[1]);
	make_sockets(true);
	order(WIRE_HAND_OVER, broker.sockets, 1);
	await_socket(broker.sockets[1], POLLRDHUP);
	assert_int_equal(read(broker.sockets[1], bytes + 4, 16), 11);
	assert_memory_equal(bytes, upwards, 15);
	far_end_says("direct");
	expect_text("direct");
	hear_stack();
	assert_true(broker.news & NEWS_TAKEN_OVER);
}

static void converse(int writes, int wanted_acks)
{
	for (int i = 0; i < writes; i++)
		say(1, TH_ACK);
	for (int i = 0; i < wanted_acks; i++)
		expect(TH_ACK);
	far_end_says("answer");
	expect_text("answer");
	tick(1);
	assert_int_equal(fake_link.count, 0);
	say(0, TH_ACK);
	tick(1);
}

TEST(only_a_dialogue_of_single_writes_or_a_long_stream_has_its_acks_wait)
{
	open_connection(true, 1460);
	for (int i = 0; i < 4; i++)
		converse(2, 2);
	converse(1, 1);
	converse(1, 1);
	converse(1, 0);
	say(1, TH_ACK);
	assert_int_equal(fake_link.count, 0);
	tick(1);
	assert_int_equal(expect(TH_ACK).header.acknowledged,
			 (uint32_t)(FIRST_SEQUENCE + 1 + zone.sent));
	converse(1, 1);
	converse(1, 1);
	converse(16 + 10, 16 + 2);
}

TEST(a_short_connection_wakes_the_broker_once_and_teaches_the_next)
{
	for (int round = 0; round < 2; round++) {
		open_connection(true, 1460);
		assert_int_equal(!!(broker.news & NEWS_LEFT), round);
		say(1, TH_ACK);
		assert_int_equal(fake_link.count, !round);
		if (!round)
			expect(TH_ACK);
		far_end_says("answer");
		expect_text("answer");
		say(0, TH_ACK | TH_FIN);
		shutdown(broker.sockets[1], SHUT_WR);
		await_socket(broker.sockets[0], POLLRDHUP);
		expect(TH_ACK | TH_FIN);
		zone.has_heard_fin = true;
		say(0, TH_ACK);
		assert_int_equal(fake_link.stack.count, 0);
		assert_int_equal(poll(&(struct pollfd){fake_link.broker.fd, POLLIN, 0}, 1, 0), 0);
		close(take_fd(&broker.sockets[0]));
		close(take_fd(&broker.sockets[1]));
		zone.sent = zone.received = zone.has_heard_fin = 0;
	}
}

TEST(an_urgent_byte_neither_stalls_the_stream_nor_shifts_it)
{
	open_connection(true, 1460);
	fake_link.buffers = 0;
	far_end_says("ab");
	assert_int_equal(send(broker.sockets[1], "c", 1, MSG_OOB), 1);
	await_socket(broker.sockets[0], POLLPRI);
	fake_link.buffers = SIZE_MAX;
	fake_link_serve();
	while (zone.received < 3)
		zone.received += expect(TH_ACK).length;
	say(0, TH_ACK);
	tick(1);
	far_end_says("d");
	expect_text("d");
}

TEST(an_idle_connection_needs_no_timer_and_a_damaged_frame_is_counted)
{
	open_connection(true, 1460);
	far_end_says("hello");
	expect_text("hello");
	tick(1);
	assert_false(TAILQ_EMPTY(&fake_link.stack.ticking));
	say(0, TH_ACK);
	tick(1);
	assert_true(TAILQ_EMPTY(&fake_link.stack.ticking));
	say(0, TH_SYN | TH_FIN);
	fake_link_send_frame("short", 5);
	hear_stack();
	assert_int_equal(broker.malformed, 2);
	assert_int_equal(fake_link.count, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TCP_TEST(a_refused_syn_is_reset_and_so_is_a_stray_segment),
		TCP_TEST(a_syn_that_crosses_its_refusal_is_no_new_attempt),
		TCP_TEST(a_lost_syn_is_sent_again_either_way_and_not_for_ever),
		TCP_TEST(a_client_of_the_zones_outlasts_a_dropped_handshake),
		TCP_TEST(clients_of_one_port_are_called_in_turns),
		TCP_TEST(the_zone_gets_what_came_before_a_reset_and_no_clean_end),
		TCP_TEST(a_reset_passes_a_shut_window),
		TCP_TEST(a_zones_reset_is_passed_on_unless_it_had_closed),
		TCP_TEST(a_lost_broker_leaves_a_reset_and_no_clean_end),
		TCP_TEST(a_hand_over_keeps_the_order_of_bytes_both_ways),
		TCP_TEST(only_a_dialogue_of_single_writes_or_a_long_stream_has_its_acks_wait),
		TCP_TEST(a_short_connection_wakes_the_broker_once_and_teaches_the_next),
		TCP_TEST(an_urgent_byte_neither_stalls_the_stream_nor_shifts_it),
		TCP_TEST(an_idle_connection_needs_no_timer_and_a_damaged_frame_is_counted),
	};

	return cmocka_run_group_tests(tests, fill_streams, NULL);
}
