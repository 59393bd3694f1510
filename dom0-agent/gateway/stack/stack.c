#include "gateway/stack/stack.h"

#include <glib.h>
#include <malloc.h>
#include <poll.h>
#include <slirp/libslirp.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "gateway/stack/frame.h"
#include "gateway/stack/namespace.h"
#include "gateway/stack/outlets.h"

/* Where libslirp listens for connections to published ports, each at the zone's own number. */
#define INBOUND_ADDRESS 0x7f000002
#define FRAMES_PER_TURN 16
/* Each connection has large buffers, which malloc would otherwise map and unmap every time. */
#define KEPT_HEAP_BYTES (2 << 20)
/* libslirp's largest segment and its headers. At other sizes it reallocates those buffers. */
#define SLIRP_MTU (32768 + 40)
/* The time-out that libslirp asks for when it has no timer running. */
#define SLIRP_IDLE_MS 1000

enum {
	POLL_LINK,
	POLL_BROKER,
	POLL_FIXED_COUNT
};

static int link_socket, broker;
static Slirp *slirp;
static struct pollfd *polled;
static size_t polled_count, polled_capacity;
/* The SYN that libslirp is being given, if any. */
static const struct tuple *opening;
/*
 * After a FIN, libslirp gets a turn without frames to write out what it holds. The next frame could
 * make it forget the connection.
 */
static bool has_passed_fin;

/* Blocking here holds senders back when the zone is slow. The VMM never waits for us. */
static ssize_t send_frame(const void *frame, size_t length, void *unused)
{
	(void)unused;
	return length ? send(link_socket, frame, length, MSG_NOSIGNAL) : 0;
}

static void count_malformed(const char *message, void *unused)
{
	(void)message;
	(void)unused;
	wire_send(broker, WIRE_MALFORMED, (struct tuple){0}, NULL, 0);
}

/* GLib would print, which the jail does not allow. */
static void count_complaint(const char *domain, GLogLevelFlags level, const char *message,
			    void *unused)
{
	(void)domain;
	if (level < G_LOG_LEVEL_MESSAGE)
		count_malformed(message, unused);
}

static int64_t read_clock(void *unused)
{
	(void)unused;
	return (int64_t)clock_read_ns(CLOCK_MONOTONIC);
}

static void add_outlet(int fd, void *unused)
{
	(void)unused;
	outlets_add(fd, opening);
}

static void remove_outlet(int fd, void *unused)
{
	(void)unused;
	outlets_remove(fd);
}

static void ignore_wake_up(void *unused)
{
	(void)unused;
}

static const struct {
	int slirp;
	short poll;
} poll_bits[] = {
	{SLIRP_POLL_IN, POLLIN},   {SLIRP_POLL_OUT, POLLOUT}, {SLIRP_POLL_PRI, POLLPRI},
	{SLIRP_POLL_ERR, POLLERR}, {SLIRP_POLL_HUP, POLLHUP},
};

static int add_poll(int fd, int events, void *unused)
{
	(void)unused;
	if (polled_count == polled_capacity) {
		polled_capacity = 2 * polled_capacity + POLL_FIXED_COUNT;
		polled = memory_resize(polled, polled_capacity * sizeof(*polled));
	}
	polled[polled_count] = (struct pollfd){.fd = fd};
	for (size_t i = 0; i < ARRAY_LENGTH(poll_bits); i++)
		polled[polled_count].events |= events & poll_bits[i].slirp ? poll_bits[i].poll : 0;
	return (int)polled_count++;
}

static int get_poll(int index, void *unused)
{
	int events = 0;

	(void)unused;
	for (size_t i = 0; i < ARRAY_LENGTH(poll_bits); i++)
		events |= polled[index].revents & poll_bits[i].poll ? poll_bits[i].slirp : 0;
	return events;
}

static _Noreturn void outlive_zone(void)
{
	char order;

	wire_send(broker, WIRE_ZONE_ENDED, (struct tuple){0}, NULL, 0);
	while (recv(broker, &order, sizeof(order), 0) > 0)
		continue;
	outlets_outlive_zone(broker);
	_exit(EXIT_SUCCESS);
}

static void pass_to_slirp(const struct frame *frame, const uint8_t *bytes, size_t length)
{
	has_passed_fin = frame->is_fin;
	if (frame->is_fin)
		outlets_widen(frame->tuple);
	slirp_input(slirp, bytes, (int)length);
}

static bool announces_end(const struct frame *frame)
{
	return frame->kind == FRAME_DATAGRAM && frame->tuple.remote_address == ALCOVE_NET_GATEWAY &&
	       frame->tuple.remote_port == ALCOVE_NET_ENDING_PORT;
}

static void take_frames(void)
{
	static uint8_t bytes[ALCOVE_NET_MAX_FRAME_BYTES + 1];

	for (int turn = 0; turn < FRAMES_PER_TURN && !has_passed_fin; turn++) {
		ssize_t length = recv(link_socket, bytes, sizeof(bytes), MSG_DONTWAIT);

		/* A reset comes ahead of the last frames, which are still wanted. */
		if (length < 0 && (errno == EAGAIN || errno == ECONNRESET))
			return;
		if (length <= 0)
			outlive_zone();

		struct frame frame = frame_classify(bytes, (size_t)length);

		if (frame.kind == FRAME_FOR_SLIRP)
			pass_to_slirp(&frame, bytes, (size_t)length);
		else if (announces_end(&frame))
			outlets_widen_all();
		else if (frame.kind == FRAME_SYN)
			wire_send(broker, WIRE_SYN, frame.tuple, bytes, (size_t)length);
		else if (frame.kind == FRAME_DATAGRAM)
			wire_send(broker, WIRE_DATAGRAM, frame.tuple, frame.payload,
				  frame.payload_length);
		else if (frame.kind == FRAME_ECHO)
			wire_send(broker, WIRE_ECHO, frame.tuple, frame.payload,
				  frame.payload_length);
		else if (frame.kind == FRAME_MALFORMED)
			count_malformed(NULL, NULL);
	}
}

/* On loopback the handshake is over by the time that libslirp's connect() returns. */
static void accept_syn(const struct wire_message *message)
{
	struct tuple tuple = message->header.tuple;
	/* libslirp takes the gateway's address to mean loopback, which is the namespace's own. */
	uint32_t address =
		tuple.remote_address == ALCOVE_NET_GATEWAY ? INADDR_LOOPBACK : tuple.remote_address;
	int listener = namespace_listen(address, tuple.remote_port);

	opening = &tuple;
	slirp_input(slirp, message->payload, (int)message->length);
	opening = NULL;

	scoped_fd int stream = accept4(listener, NULL, NULL, SOCK_NONBLOCK);

	/* A connection that comes late must not be taken for the next one. */
	if (stream < 0)
		namespace_stop_listening();
	wire_send_stream(broker, tuple, stream);
}

/* Finding no listener, libslirp resets it. */
static void refuse_syn(const struct wire_message *message)
{
	namespace_stop_listening();
	slirp_input(slirp, message->payload, (int)message->length);
}

static void connect_to_zone(struct tuple tuple)
{
	/* This fails, harmlessly, for all but a port's first connection. */
	slirp_add_hostfwd(slirp, false, (struct in_addr){htonl(INBOUND_ADDRESS)}, tuple.zone_port,
			  (struct in_addr){htonl(ALCOVE_NET_ZONE)}, tuple.zone_port);

	scoped_fd int stream =
		namespace_connect(tuple.remote_address, INBOUND_ADDRESS, tuple.zone_port);

	wire_send_stream(broker, tuple, stream);
}

static void take_order(void)
{
	static struct wire_message message;
	static uint8_t frame[ALCOVE_NET_MAX_FRAME_BYTES];

	int received = wire_receive(broker, &message);

	if (received < 0)
		_exit(EXIT_SUCCESS);
	if (!received)
		return;

	struct tuple tuple = message.header.tuple;

	if (message.header.kind == WIRE_ACCEPT)
		accept_syn(&message);
	else if (message.header.kind == WIRE_REFUSE)
		refuse_syn(&message);
	else if (message.header.kind == WIRE_INBOUND)
		connect_to_zone(tuple);
	else if (message.header.kind == WIRE_DATAGRAM)
		send_frame(frame,
			   frame_write_datagram(frame, tuple, message.payload, message.length),
			   NULL);
	else if (message.header.kind == WIRE_UNREACHABLE)
		send_frame(frame, frame_write_unreachable(frame, tuple), NULL);
	else if (message.header.kind == WIRE_ECHO)
		send_frame(frame, frame_write_echo(frame, tuple, message.payload, message.length),
			   NULL);
	else if (message.header.kind == WIRE_PROHIBITED)
		send_frame(frame, frame_write_prohibited(frame, tuple), NULL);
}

static void take_turn(void)
{
	uint32_t timeout_ms = has_passed_fin ? 0 : UINT32_MAX;

	polled_count = 0;
	add_poll(link_socket, SLIRP_POLL_IN, NULL);
	add_poll(broker, SLIRP_POLL_IN, NULL);
	slirp_pollfds_fill(slirp, &timeout_ms, add_poll, NULL);

	/* An idle zone should cost nothing. */
	int ready = poll(polled, polled_count, timeout_ms < SLIRP_IDLE_MS ? (int)timeout_ms : -1);

	if (has_passed_fin)
		has_passed_fin = false;
	else if (polled[POLL_LINK].revents)
		take_frames();
	if (polled[POLL_BROKER].revents)
		take_order();
	/* Last, because it also sends what was waiting for an ARP reply. */
	slirp_pollfds_poll(slirp, ready < 0, get_poll, NULL);
}

int stack_run(int link_fd, int broker_fd, uid_t uid, struct error *error)
{
	/* Only IPv6 needs the timer callbacks. */
	static const SlirpCb callbacks = {
		.send_packet = send_frame,
		.guest_error = count_malformed,
		.clock_get_ns = read_clock,
		.register_poll_fd = add_outlet,
		.unregister_poll_fd = remove_outlet,
		.notify = ignore_wake_up,
	};
	const SlirpConfig config = {
		.version = 3,
		.in_enabled = true,
		.vnetwork = {htonl(ALCOVE_NET_NETWORK)},
		.vnetmask = {htonl(ALCOVE_NET_MASK)},
		.vhost = {htonl(ALCOVE_NET_GATEWAY)},
		.vdhcp_start = {htonl(ALCOVE_NET_ZONE)},
		.if_mtu = SLIRP_MTU,
		.if_mru = ALCOVE_NET_MTU,
		.disable_dns = true,
	};

	mallopt(M_MMAP_THRESHOLD, KEPT_HEAP_BYTES);
	mallopt(M_TRIM_THRESHOLD, KEPT_HEAP_BYTES);
	link_socket = link_fd;
	broker = broker_fd;
	g_log_set_default_handler(count_complaint, NULL);
	slirp = slirp_new(&config, &callbacks, NULL);
	if (!slirp)
		return error_set(error, EINVAL, "libslirp refused its settings");
	if (namespace_enter(uid, error))
		return -1;
	for (;;)
		take_turn();
}
