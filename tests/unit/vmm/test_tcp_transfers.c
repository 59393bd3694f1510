/* Whole streams through the stack's TCP, between a zone on a bad link and a real socket. */
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "tcp_ends.h"

static unsigned int seed;

static size_t below(size_t limit)
{
	return (size_t)rand_r(&seed) % limit;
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

int main(void)
{
	const struct CMUnitTest tests[] = {
		TCP_TEST(all_arrives_over_tcp_despite_loss_reordering_shut_windows_and_half_closes),
		TCP_TEST(all_arrives_through_the_broker_too),
	};

	return cmocka_run_group_tests(tests, fill_streams, NULL);
}
