/* The stack's TCP, between a simple zone on a bad link and a real socket. */
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/scope.h"
#include "checks.h"
#include "fake_link.h"

#define PORT 40000
/* Close enough to the end that the numbers wrap. */
#define FIRST_SEQUENCE (UINT32_MAX - 1000)
#define SCALE 2
#define STREAM_BYTES (700 << 10)
#define RETRY_TICKS 10
#define WAIT_MS 10000
#define TCP_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

static uint8_t upwards[STREAM_BYTES], downwards[STREAM_BYTES];
static const struct tuple tuple = {FAKE_REMOTE_ADDRESS, FAKE_REMOTE_PORT, PORT, FIRST_SEQUENCE};

static struct {
	int sockets[2]; /* the stack's, of which the broker keeps this copy, and the far end's */
	uint32_t news;
	bool has_syn;
	size_t malformed;
	struct byte_queue rest;
} broker;

/* Counted from the first byte of each stream. A FIN is one more. */
static struct {
	uint32_t peers_first;
	size_t sent, acknowledged, received;
	size_t window, peers_window;
	bool has_heard_fin;
} zone;

static unsigned int seed;

static size_t below(size_t limit)
{
	return (size_t)rand_r(&seed) % limit;
}

static int set_up(void **state)
{
	(void)state;
	memset(&broker, 0, sizeof(broker));
	memset(&zone, 0, sizeof(zone));
	zone.window = 200000;
	broker.sockets[0] = broker.sockets[1] = -1;
	fake_link_open();
	return 0;
}

static int tear_down(void **state)
{
	(void)state;
	fake_link_close();
	scope_close(&broker.sockets[0]);
	scope_close(&broker.sockets[1]);
	byte_queue_clear(&broker.rest);
	return 0;
}

static void hear_stack(void)
{
	static struct wire_message message;
	struct wire_note note;

	while (fake_link.stack.noted_news & NEWS_LEFT)
		stack_tick(&fake_link.stack);
	while (wire_receive(&fake_link.broker, &message) > 0) {
		broker.has_syn |= message.header.kind == WIRE_SYN;
		broker.malformed += message.header.kind == WIRE_MALFORMED;
		if (message.header.kind == WIRE_REST)
			byte_queue_append(&broker.rest, message.payload, message.length);
		for (size_t at = 0; message.header.kind != WIRE_REST && at < message.length;
		     at += sizeof(note)) {
			memcpy(&note, message.payload + at, sizeof(note));
			broker.news |= note.news;
		}
		fake_link_serve();
	}
}

static void order(enum wire_kind kind, const int *fds, size_t count)
{
	wire_send_fds(&fake_link.broker, (struct wire_header){kind, tuple}, fds, count);
	fake_link_serve();
}

static struct fake_segment segment_at(size_t offset, size_t length, uint8_t flags)
{
	return (struct fake_segment){
		PORT,
		{FIRST_SEQUENCE + 1 + (uint32_t)offset,
		 zone.peers_first + (uint32_t)zone.received + zone.has_heard_fin,
		 (uint16_t)(zone.window >> SCALE), .flags = flags},
		length,
		upwards + MIN(offset, STREAM_BYTES)};
}

static void say(size_t length, uint8_t flags)
{
	struct fake_segment segment = segment_at(zone.sent, length, flags);

	zone.sent += length + !!(flags & TH_FIN);
	fake_link_send(&segment);
}

static void say_syn(uint8_t flags, uint16_t max_bytes)
{
	fake_link_send(
		&(struct fake_segment){PORT, .header = {FIRST_SEQUENCE, zone.peers_first, 60000,
							flags, true, SCALE, max_bytes}});
}

static struct fake_segment expect(uint8_t flags)
{
	assert_int_not_equal(fake_link.count, 0);

	struct fake_segment segment = fake_link_take(0);

	assert_int_equal(segment.header.flags & ~TH_PUSH, flags);
	return segment;
}

static void make_sockets(bool is_tcp)
{
	fake_link_make_pair(is_tcp, broker.sockets);
	if (setsockopt(broker.sockets[0], SOL_SOCKET, SO_PEEK_OFF, &(int){0}, sizeof(int))) {
		print_message("skipped: peeking at TCP with an offset needs Linux 6.9\n");
		skip();
	}
}

static void open_connection(bool is_tcp, uint16_t max_bytes)
{
	make_sockets(is_tcp);
	say_syn(TH_SYN, max_bytes);
	hear_stack();
	assert_true(broker.has_syn && !fake_link.count);
	order(WIRE_ACCEPT, broker.sockets, is_tcp ? 1 : 2);
	zone.peers_first = expect(TH_SYN | TH_ACK).header.sequence + 1;
	zone.peers_window = 60000;
	say(0, TH_ACK);
}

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

static void tick(int count)
{
	while (count--)
		stack_tick(&fake_link.stack);
}

/* Everything about one transfer that the seed decides. */
struct transfer {
	size_t up_bytes, down_bytes;
	unsigned int loss_percent;
	uint16_t max_bytes;
	size_t written, read;
	bool has_far_end_shut, has_far_end_heard_end;
	struct fake_segment delayed; /* for the stack, if it has a port */
};

static void send_badly(struct transfer *transfer, struct fake_segment segment)
{
	struct fake_segment delayed = transfer->delayed;

	if (below(100) < transfer->loss_percent)
		return;
	if (below(100) < transfer->loss_percent)
		transfer->delayed = segment;
	if (transfer->delayed.header.sequence != segment.header.sequence || below(2))
		fake_link_send(&segment);
	if (delayed.zone_port && !below(3)) {
		transfer->delayed.zone_port = 0;
		fake_link_send(&delayed);
	}
}

static void zone_hears(struct transfer *transfer, struct fake_segment segment)
{
	int32_t offset = (int32_t)(segment.header.sequence - zone.peers_first);
	size_t acknowledged = segment.header.acknowledged - FIRST_SEQUENCE - 1;

	/* Only once it has forgotten a connection that was complete. */
	if (segment.header.flags & TH_RST) {
		hear_stack();
		assert_true((broker.news & NEWS_LEFT) && zone.has_heard_fin);
		zone.acknowledged = transfer->up_bytes + 1;
		return;
	}
	assert_in_range(segment.length, 0, transfer->max_bytes);
	assert_in_range(acknowledged, 0, transfer->up_bytes + 1);
	if (acknowledged >= zone.acknowledged) {
		zone.acknowledged = acknowledged;
		zone.peers_window = (size_t)segment.header.window << 8;
		zone.sent = MAX(zone.sent, acknowledged);
	}
	if (segment.length) {
		assert_in_range(offset + segment.length, 0, transfer->written);
		assert_memory_equal(segment.payload, downwards + offset, segment.length);
	}
	if (segment.header.flags & TH_FIN)
		assert_true(transfer->has_far_end_shut && (size_t)offset == transfer->down_bytes);
	if (offset >= 0 && (size_t)offset <= zone.received && zone.window) {
		zone.received = MAX(zone.received, offset + segment.length);
		zone.has_heard_fin |= segment.header.flags & TH_FIN;
	}
	if (segment.length || (segment.header.flags & TH_FIN) ||
	    offset < (int32_t)zone.received + zone.has_heard_fin)
		send_badly(transfer, segment_at(zone.sent, 0, TH_ACK));
}

static void zone_sends(struct transfer *transfer)
{
	size_t edge = MIN(zone.acknowledged + zone.peers_window, transfer->up_bytes);
	size_t wanted = 1 + below(FRAME_MAX_SEGMENT_BYTES);
	size_t length = edge > zone.sent ? MIN(edge - zone.sent, wanted) : 0;
	bool is_last = zone.sent + length == transfer->up_bytes;

	if (length || is_last)
		send_badly(transfer,
			   segment_at(zone.sent, length, TH_ACK | (is_last ? TH_FIN : 0)));
	zone.sent += length + is_last;
}

static void zone_times_out(struct transfer *transfer)
{
	struct fake_segment probe = segment_at(zone.acknowledged, 0, TH_ACK);

	zone.sent = zone.acknowledged;
	probe.header.sequence--;
	if (zone.acknowledged <= transfer->up_bytes)
		send_badly(transfer, probe);
}

static void far_end_writes(struct transfer *transfer)
{
	size_t wanted = 1 + below(100000);
	ssize_t length = send(broker.sockets[1], downwards + transfer->written,
			      MIN(wanted, transfer->down_bytes - transfer->written), MSG_NOSIGNAL);

	transfer->written += (size_t)MAX(length, 0);
	if (transfer->written == transfer->down_bytes)
		transfer->has_far_end_shut =
			!shutdown(broker.sockets[1], SHUT_WR) || transfer->has_far_end_shut;
}

static void far_end_reads(struct transfer *transfer)
{
	static uint8_t bytes[100000];
	ssize_t length = read(broker.sockets[1], bytes, 1 + below(sizeof(bytes)));

	assert_true(length >= 0 || errno == EAGAIN);
	transfer->has_far_end_heard_end |= !length;
	if (length <= 0)
		return;
	assert_in_range(transfer->read + length, 0, transfer->up_bytes);
	assert_memory_equal(bytes, upwards + transfer->read, length);
	transfer->read += (size_t)length;
}

/* As the real one does. */
static void broker_finishes(void)
{
	ssize_t sent = broker.rest.length ? write(broker.sockets[0], byte_queue_front(&broker.rest),
						  broker.rest.length)
					  : 0;

	byte_queue_drop(&broker.rest, (size_t)MAX(sent, 0));
	if (!broker.rest.length)
		shutdown(broker.sockets[0], SHUT_WR);
}

static void take_step(struct transfer *transfer)
{
	size_t step = below(100);

	if (step < 50 && fake_link.count) {
		bool is_reordered = below(100) < transfer->loss_percent;
		struct fake_segment segment =
			fake_link_take(is_reordered ? below(fake_link.count) : 0);

		if (below(100) >= transfer->loss_percent)
			zone_hears(transfer, segment);
	} else if (step < 65) {
		zone_sends(transfer);
	} else if (step < 75) {
		far_end_writes(transfer);
	} else if (step < 79) {
		far_end_reads(transfer);
	} else if (step < 82) {
		zone.window = below(3) ? 4 + below(250000) : 0;
		fake_link.buffers = below(4) ? SIZE_MAX : below(3);
	} else if (step < 84) {
		zone_times_out(transfer);
	} else if (!fake_link.count) {
		tick(4);
	}
	fake_link_serve();
	hear_stack();
	if (broker.news & NEWS_LEFT)
		broker_finishes();
}

static void transfer_both_ways(bool is_tcp)
{
	for (unsigned int run = 0; run < 40; run++) {
		seed = run;

		struct transfer transfer = {.up_bytes = below(STREAM_BYTES) >> below(3) * 9,
					    .down_bytes = below(STREAM_BYTES) >> below(3) * 9,
					    .loss_percent = run % 4 * 5,
					    .max_bytes = run % 3 ? FRAME_MAX_SEGMENT_BYTES : 8000};

		open_connection(is_tcp, transfer.max_bytes);
		setsockopt(broker.sockets[0], SOL_SOCKET, SO_SNDBUF, &(int){70000}, sizeof(int));
		/* If it stalls, the time limit of the whole test ends it. */
		while (!transfer.has_far_end_heard_end || fake_link.stack.count) {
			take_step(&transfer);
			assert_false(broker.news & NEWS_RESET);
		}
		assert_int_equal(transfer.read, transfer.up_bytes);
		assert_int_equal(zone.received, transfer.down_bytes);
		assert_true(zone.has_heard_fin);
		tear_down(NULL);
		set_up(NULL);
	}
}

TEST(all_arrives_over_tcp_despite_loss_reordering_shut_windows_and_half_closes)
{
	transfer_both_ways(true);
}

TEST(all_arrives_through_the_broker_too)
{
	transfer_both_ways(false);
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
		TCP_TEST(all_arrives_over_tcp_despite_loss_reordering_shut_windows_and_half_closes),
		TCP_TEST(all_arrives_through_the_broker_too),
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

	for (size_t i = 0; i < STREAM_BYTES; i++) {
		upwards[i] = (uint8_t)below(256);
		downwards[i] = (uint8_t)below(256);
	}
	return cmocka_run_group_tests(tests, NULL, NULL);
}
