/* The network device's own part: merged buffers, event indexes and checksums. */
#include <linux/virtio_mmio.h>
#include <sys/socket.h>

#include "base/scope.h"
#include "base/watch.h"
#include "fake_zone.h"

#define HEADER_BYTES sizeof(struct virtio_net_hdr_v1)
#define BUFFER_BYTES 1000

static struct fake_queue to_zone, from_zone;

/* Returns the other end of the link. */
static int plug(void (*connect_link)(struct net *net, int link))
{
	int pair[2];

	assert_false(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, pair));
	fake_write(fake_register(SLOT_NET, VIRTIO_MMIO_DRIVER_FEATURES),
		   1 << VIRTIO_NET_F_CSUM | 1 << VIRTIO_NET_F_MRG_RXBUF |
			   1 << VIRTIO_RING_F_EVENT_IDX);
	fake_queue_open(&to_zone, SLOT_NET, 0);
	fake_queue_open(&from_zone, SLOT_NET, 1);
	connect_link(&zone.machine.net, pair[0]);
	return pair[1];
}

static void serve(void)
{
	struct watch_batch batch;

	watch_wait(&batch, 0);
	watch_dispatch(&batch);
}

static uint8_t *offer_buffer(void)
{
	uint64_t address = fake_place(NULL, BUFFER_BYTES);

	fake_queue_offer(&to_zone,
			 &(struct vring_desc){address, BUFFER_BYTES, VRING_DESC_F_WRITE, 0}, 1);
	return fake_at(address);
}

TEST(a_long_datagram_waits_for_enough_buffers_and_spans_them)
{
	scoped_fd int link = plug(net_connect_broker);
	struct wire broker = {.fd = link};
	struct wire_header header = {WIRE_DATAGRAM, {1, 2, 3, 0}};
	uint8_t payload[1500], *first = offer_buffer();

	memset(payload, 'x', sizeof(payload));
	wire_send(&broker, header, payload, sizeof(payload));
	serve();
	assert_null(fake_queue_take(&to_zone));
	assert_int_equal(vring_avail_event(&to_zone.ring), 1);

	uint8_t *second = offer_buffer();
	size_t rest = HEADER_BYTES + 14 + 20 + 8 + sizeof(payload) - BUFFER_BYTES;

	offer_buffer();
	fake_queue_notify(&to_zone);
	assert_int_equal(((struct virtio_net_hdr_v1 *)first)->num_buffers, 2);
	assert_int_equal(fake_queue_take(&to_zone)->len, BUFFER_BYTES);
	assert_int_equal(fake_queue_take(&to_zone)->len, rest);
	assert_memory_equal(second, payload, rest);
	assert_int_equal(zone.interrupts, 1);

	/* The driver has not asked for another. */
	wire_send(&broker, header, payload, 1);
	serve();
	assert_non_null(fake_queue_take(&to_zone));
	assert_int_equal(zone.interrupts, 1);
	stack_leave(&zone.machine.net.stack);
}

TEST(the_ack_of_a_handshake_needs_no_notice_unless_the_server_speaks_first)
{
	static const uint8_t syn[] = {[HEADER_BYTES + 12] = 8,
				      0,
				      0x45,
				      0,
				      0,
				      40,
				      0,
				      0,
				      0,
				      0,
				      64,
				      6,
				      0,
				      0,
				      192,
				      0,
				      0,
				      2,
				      0,
				      0,
				      0,
				      1,
				      0,
				      3,
				      0,
				      2,
				      [HEADER_BYTES + 46] = 0x50,
				      2,
				      [HEADER_BYTES + 53] = 0};
	scoped_fd int link = plug(net_connect_broker);
	int pair[2];

	offer_buffer();
	fake_queue_offer(&from_zone,
			 &(struct vring_desc){fake_place(syn, sizeof(syn)), sizeof(syn), 0, 0}, 1);
	fake_queue_notify(&from_zone);
	assert_int_equal(vring_avail_event(&from_zone.ring), 1);
	assert_false(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair));
	wire_send_fds(&(struct wire){.fd = link}, (struct wire_header){WIRE_ACCEPT, {1, 2, 3, 0}},
		      pair, 1);
	/* No tick is to come between. */
	watch_clear(zone.machine.net.stack.timer);
	serve();
	assert_non_null(fake_queue_take(&to_zone));
	assert_int_equal(vring_avail_event(&from_zone.ring), 2);
	assert_int_equal(write(pair[1], "220", 3), 3);
	serve();
	assert_int_equal(vring_avail_event(&from_zone.ring), 1);
	stack_leave(&zone.machine.net.stack);
	close(pair[0]);
	close(pair[1]);
}

TEST(a_tap_gets_a_finished_checksum_and_none_that_lies_outside_the_frame)
{
	scoped_fd int tap = plug(net_connect_tap);
	struct {
		struct virtio_net_hdr_v1 header;
		uint8_t frame[8];
	} sent = {{.flags = VIRTIO_NET_HDR_F_NEEDS_CSUM, .csum_start = 2, .csum_offset = 2},
		  {9, 9, 0xf0, 1, 0x20, 2, 0, 3}};
	uint8_t frame[9];

	for (int i = 0; i < 2; i++, sent.header.csum_offset = 5)
		fake_queue_offer(
			&from_zone,
			&(struct vring_desc){fake_place(&sent, sizeof(sent)), sizeof(sent), 0, 0},
			1);
	fake_queue_notify(&from_zone);
	assert_int_equal(read(tap, frame, sizeof(frame)), 8);
	assert_memory_equal(frame, ((uint8_t[]){9, 9, 0xf0, 1, 0xef, 0xf8, 0, 3}), 8);
	assert_int_equal(read(tap, frame, sizeof(frame)), 8);
	assert_memory_equal(frame, sent.frame, 8);
	assert_int_equal(vring_avail_event(&from_zone.ring), 2);
	watch_close(&zone.machine.net.tap);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		FAKE_TEST(a_long_datagram_waits_for_enough_buffers_and_spans_them),
		FAKE_TEST(the_ack_of_a_handshake_needs_no_notice_unless_the_server_speaks_first),
		FAKE_TEST(a_tap_gets_a_finished_checksum_and_none_that_lies_outside_the_frame),
	};

	return watch_setup() || cmocka_run_group_tests(tests, NULL, NULL);
}
