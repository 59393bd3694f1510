/*
 * The input is where the byte counts start, and then steps on either side of two connections.
 * Both streams must arrive whole, in order, and within the window that their reader gave.
 */
#include <errno.h>

#include "fake_zone.h"
#include "fuzz.h"

#define MAX_STEPS 48
#define PORTS 2
#define PERIOD 251 /* a stream's bytes count up to this, again and again */
#define MAX_LENGTH_SHIFT 10

enum step {
	PACKET,
	SEND,
	CONSUME,
	FINISH,
	CLOSE,
	STEP_COUNT,
};

static struct modelled {
	struct vsock_connection connection;
	bool was_requested, was_accepted, was_shut_down, is_closed;
	uint32_t zones_window, zones_credit;
	uint64_t queued, arrived;	      /* towards the zone */
	uint64_t offered, received, consumed; /* from it */
} ports[PORTS];

static uint32_t first_count;

static const char *stream_at(uint64_t position)
{
	static char pattern[PERIOD + (UINT8_MAX << MAX_LENGTH_SHIFT)];

	for (size_t i = pattern[1] ? sizeof(pattern) : 0; i < sizeof(pattern); i++)
		pattern[i] = (char)(i % PERIOD);
	return pattern + position % PERIOD;
}

static uint32_t take_length(struct input *input)
{
	uint32_t digits = input_u8(input);

	return digits << input_u8(input) % (MAX_LENGTH_SHIFT + 1);
}

static int receive(struct vsock_connection *connection, const char *bytes, size_t length,
		   struct error *error)
{
	struct modelled *port = connection->owner;

	(void)error;
	REQUIRE(port->was_requested && !port->is_closed);
	REQUIRE(!memcmp(bytes, stream_at(port->received), length));
	port->received += length;
	REQUIRE(port->received - port->consumed <= VSOCK_WINDOW_BYTES);
	return 0;
}

static uint32_t in_flight(const struct modelled *port)
{
	return first_count + port->arrived - port->zones_credit;
}

static void check_packet(const struct virtio_vsock_hdr *packet)
{
	if (packet->op == VIRTIO_VSOCK_OP_RST)
		return;
	REQUIRE(packet->src_port < PORTS);

	struct modelled *port = &ports[packet->src_port];

	REQUIRE(port->was_requested && !port->is_closed);
	REQUIRE(port->was_accepted != (packet->op == VIRTIO_VSOCK_OP_RESPONSE));
	REQUIRE(packet->fwd_cnt == (uint32_t)(first_count + port->consumed));
	port->was_accepted = true;
	if (packet->op == VIRTIO_VSOCK_OP_SHUTDOWN) {
		REQUIRE(!port->was_shut_down && port->arrived == port->queued);
		port->was_shut_down = true;
	}
	if (!packet->len)
		return;
	REQUIRE(packet->op == VIRTIO_VSOCK_OP_RW && !port->was_shut_down);
	REQUIRE(!memcmp(packet + 1, stream_at(port->arrived), packet->len));
	REQUIRE((uint64_t)in_flight(port) + packet->len <= port->zones_window);
	port->arrived += packet->len;
}

static void collect(void)
{
	REQUIRE(!vsock_flush(&zone.machine.vsock, &zone.error));
	for (const struct virtio_vsock_hdr *packet; (packet = fake_vsock_receive());)
		check_packet(packet);
	for (struct modelled *port = ports; port < ports + PORTS; port++) {
		if (!port->was_requested || port->is_closed)
			continue;
		REQUIRE(port->was_accepted && port->received == port->offered);
		REQUIRE(port->arrived == port->queued || in_flight(port) >= port->zones_window);
	}
}

/* Returns false if it ends the zone. */
static bool send_packet(struct modelled *port, struct input *input)
{
	struct virtio_vsock_hdr packet = {.dst_port = port - ports};

	packet.op = input_u8(input) % 9;
	packet.flags = input_u8(input);
	packet.len = take_length(input);
	packet.buf_alloc = input_u32(input);
	packet.fwd_cnt = first_count + port->arrived - input_u32(input);

	uint64_t position = port->offered;
	bool is_heard = port->was_requested != (packet.op == VIRTIO_VSOCK_OP_REQUEST);

	if (is_heard && !port->is_closed) {
		port->was_requested = true;
		port->zones_window = packet.buf_alloc;
		port->zones_credit = packet.fwd_cnt;
		port->offered += packet.op == VIRTIO_VSOCK_OP_RW ? packet.len : 0;
		port->is_closed = packet.op == VIRTIO_VSOCK_OP_RST ||
				  (packet.op == VIRTIO_VSOCK_OP_SHUTDOWN && packet.flags == 3);
	}
	if (!fake_vsock_send(packet, stream_at(position)))
		return true;
	REQUIRE(zone.error.code == EPROTO);
	REQUIRE(packet.len > VSOCK_MAX_PAYLOAD_BYTES ||
		port->offered - port->consumed > VSOCK_WINDOW_BYTES);
	return false;
}

static bool take_step(struct input *input)
{
	enum step step = input_u8(input) % STEP_COUNT;
	struct modelled *port = &ports[input_u8(input) % PORTS];
	struct vsock_connection *connection = &port->connection;
	uint32_t length = step == SEND || step == CONSUME ? take_length(input) : 0;

	if (step == PACKET)
		return send_packet(port, input);
	if (step == SEND && length) {
		vsock_send(connection, stream_at(port->queued), length);
		port->queued += connection->is_finishing ? 0 : length;
	} else if (step == CONSUME && length <= port->received - port->consumed) {
		vsock_consume(connection, length);
		port->consumed += length;
	} else if (step == FINISH) {
		vsock_finish(connection);
	} else if (step == CLOSE) {
		vsock_close(&zone.machine.vsock, connection);
		port->is_closed = true;
	}
	return true;
}

FUZZ(input)
{
	static const struct vsock_handler handler = {.received = receive};
	uint32_t count = first_count = input_u32(input);

	fake_zone_setup(NULL);
	fake_vsock_open();
	memset(ports, 0, sizeof(ports));
	for (int i = 0; i < PORTS; i++) {
		vsock_await(&zone.machine.vsock, &ports[i].connection, i, &handler, &ports[i]);
		ports[i].connection.flow = (struct vsock_flow){.sent = count,
							       .received = count,
							       .consumed = count,
							       .consumed_as_told = count};
	}
	for (int steps = 0; steps < MAX_STEPS && input->length && take_step(input); steps++)
		collect();
	fake_zone_teardown(NULL);
}
