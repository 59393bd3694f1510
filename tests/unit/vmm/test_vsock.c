#include "fake_zone.h"

#define PORT 7
#define PACKET(operation, ...)                                                                     \
	(struct virtio_vsock_hdr)                                                                  \
	{                                                                                          \
		.dst_port = PORT, .op = VIRTIO_VSOCK_OP_##operation, __VA_ARGS__                   \
	}

static struct vsock_connection connection;
static size_t received_bytes;
static int emptied_calls;
static char block[VSOCK_MAX_PAYLOAD_BYTES + 1];

static int count_received(struct vsock_connection *from, const char *bytes, size_t length,
			  struct error *error)
{
	(void)error;
	assert_ptr_equal(from, &connection);
	assert_memory_equal(bytes, block, length);
	received_bytes += length;
	return 0;
}

static void count_emptied(struct vsock_connection *from)
{
	(void)from;
	emptied_calls++;
}

static const struct virtio_vsock_hdr *expect(int operation)
{
	assert_int_equal(vsock_flush(&zone.machine.vsock, &zone.error), 0);
	const struct virtio_vsock_hdr *header = fake_vsock_receive();

	assert_int_equal(header ? header->op : VIRTIO_VSOCK_OP_INVALID, operation);
	return header;
}

static void connect_with_window(uint32_t window)
{
	static const struct vsock_handler handler = {count_received, count_emptied};

	received_bytes = emptied_calls = 0;
	for (size_t i = 0; i < sizeof(block); i++)
		block[i] = (char)(i % 251);
	fake_vsock_open();
	vsock_await(&zone.machine.vsock, &connection, PORT, &handler, NULL);
	fake_vsock_send(PACKET(REQUEST, .buf_alloc = window), NULL);
	assert_int_equal(expect(VIRTIO_VSOCK_OP_RESPONSE)->buf_alloc, VSOCK_WINDOW_BYTES);
}

TEST(only_an_awaited_port_answers_and_only_once)
{
	connect_with_window(100);
	fake_vsock_send(PACKET(REQUEST), NULL);
	expect(VIRTIO_VSOCK_OP_RST);
	fake_vsock_send((struct virtio_vsock_hdr){.dst_port = 9, .op = VIRTIO_VSOCK_OP_REQUEST},
			NULL);
	expect(VIRTIO_VSOCK_OP_RST);
	fake_vsock_send((struct virtio_vsock_hdr){.dst_port = 9, .op = VIRTIO_VSOCK_OP_RST}, NULL);
	expect(VIRTIO_VSOCK_OP_INVALID);
}

TEST(sending_keeps_to_the_zones_window_and_ends_after_the_data)
{
	connect_with_window(100);
	vsock_send(&connection, block, 150);
	vsock_finish(&connection);
	assert_int_equal(expect(VIRTIO_VSOCK_OP_RW)->len, 100);
	expect(VIRTIO_VSOCK_OP_INVALID);
	fake_vsock_send(PACKET(CREDIT_UPDATE, .buf_alloc = 100, .fwd_cnt = 100), NULL);
	assert_memory_equal(expect(VIRTIO_VSOCK_OP_RW) + 1, block + 100, 50);
	assert_int_equal(expect(VIRTIO_VSOCK_OP_SHUTDOWN)->flags, VIRTIO_VSOCK_SHUTDOWN_SEND);
	expect(VIRTIO_VSOCK_OP_INVALID);
	assert_int_equal(emptied_calls, 1);
}

TEST(sending_resumes_when_the_zone_adds_buffers)
{
	size_t total = 0;

	connect_with_window(UINT32_MAX);
	for (int i = 0; i < 16; i++)
		vsock_send(&connection, block, VSOCK_MAX_PAYLOAD_BYTES);
	vsock_flush(&zone.machine.vsock, &zone.error);
	for (const struct virtio_vsock_hdr *header; (header = fake_vsock_receive());)
		total += header->len;
	assert_int_equal(total, 16 * VSOCK_MAX_PAYLOAD_BYTES);
}

TEST(credit_follows_what_is_consumed_and_is_enforced)
{
	connect_with_window(0);
	for (int i = 0; i < 4; i++)
		assert_int_equal(fake_vsock_send(PACKET(RW, .len = 65536), block), 0);
	expect(VIRTIO_VSOCK_OP_INVALID);
	vsock_consume(&connection, VSOCK_WINDOW_BYTES);
	assert_int_equal(expect(VIRTIO_VSOCK_OP_CREDIT_UPDATE)->fwd_cnt, VSOCK_WINDOW_BYTES);
	for (int i = 0; i < 4; i++)
		assert_int_equal(fake_vsock_send(PACKET(RW, .len = 65536), block), 0);
	assert_int_equal(fake_vsock_send(PACKET(RW, .len = 1), block), -1);
	assert_int_equal(received_bytes, 2 * VSOCK_WINDOW_BYTES);
}

TEST(a_packet_of_the_wrong_length_ends_the_zone)
{
	connect_with_window(0);
	assert_int_equal(fake_vsock_send(PACKET(RW, .len = 1), NULL), -1);
	assert_int_equal(fake_vsock_send(PACKET(RW, .len = sizeof(block)), block), -1);
	assert_int_equal(received_bytes, 0);
}

TEST(closing_in_the_zone_drops_what_was_queued)
{
	connect_with_window(0);
	vsock_send(&connection, block, 10);
	fake_vsock_send(PACKET(SHUTDOWN, .flags = 3), NULL);
	expect(VIRTIO_VSOCK_OP_RST);
	vsock_send(&connection, block, 10);
	assert_int_equal(connection.outgoing.length, 0);
	assert_int_equal(emptied_calls, 1);
}

TEST(resets_that_are_never_collected_take_bounded_memory)
{
	fake_vsock_open();
	for (int i = 0; i < 5000; i++)
		fake_vsock_send(PACKET(REQUEST), NULL);
	assert_in_range(zone.machine.vsock.resets.length, 1, 64 << 10);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		FAKE_TEST(only_an_awaited_port_answers_and_only_once),
		FAKE_TEST(sending_keeps_to_the_zones_window_and_ends_after_the_data),
		FAKE_TEST(sending_resumes_when_the_zone_adds_buffers),
		FAKE_TEST(credit_follows_what_is_consumed_and_is_enforced),
		FAKE_TEST(a_packet_of_the_wrong_length_ends_the_zone),
		FAKE_TEST(closing_in_the_zone_drops_what_was_queued),
		FAKE_TEST(resets_that_are_never_collected_take_bounded_memory),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
