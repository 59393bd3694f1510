/* The input is what a zone, its broker and the far ends of a few connections do, in turn. */
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "base/scope.h"
#include "fake_link.h"
#include "fuzz.h"

#define PORTS 2
#define MAX_STEPS 100
#define PATTERN_PERIOD 251

enum step {
	SEGMENT,
	FRAME,
	ORDER,
	FAR_WRITE,
	FAR_READ,
	FAR_SHUT,
	TICK,
	SET_BUFFERS,
	STEP_COUNT
};

/* Each stream is the same pattern, so that a byte tells its place. */
static uint8_t pattern[UINT16_MAX + PATTERN_PERIOD];

static struct port {
	struct tuple tuple;
	bool was_given;
	int far_fd;
	uint32_t peers_first, peers_next, own_next;
	size_t written, read;
} ports[PORTS];

static void send_segment(struct input *input, struct port *port)
{
	struct fake_segment segment = {.zone_port = port->tuple.zone_port};
	struct segment *header = &segment.header;

	/* As distances from what is expected, so that most are near enough to matter. */
	header->flags = input_u8(input);
	header->sequence = header->flags & TH_SYN ? 0 : port->own_next + (int16_t)input_u16(input);
	header->acknowledged = port->peers_next + (int16_t)input_u16(input);
	header->window = input_u16(input);
	segment.length = input_u16(input) % FRAME_MAX_SEGMENT_BYTES;
	segment.payload = pattern + (header->sequence - 1 + 200 * PATTERN_PERIOD) % PATTERN_PERIOD;
	if (header->flags & TH_SYN) {
		header->max_bytes = input_u16(input);
		header->has_scale = header->scale = input_u8(input);
	}
	if (stack_takes_frames(&fake_link.stack))
		fake_link_send(&segment);
}

/* A port has one socket in a run, so that its streams begin only once. */
static void order(struct port *port, enum wire_kind kind)
{
	int pair[2] = {-1, -1};
	bool has_sockets = kind != WIRE_RESET && !port->was_given;

	if (has_sockets) {
		fake_link_make_pair(false, pair);
		setsockopt(pair[0], SOL_SOCKET, SO_SNDBUF, &(int){4096}, sizeof(int));
		port->far_fd = pair[1];
		port->was_given = true;
	}
	wire_send_fds(&fake_link.broker, (struct wire_header){kind, port->tuple}, pair,
		      has_sockets ? 2 : 0);
	scope_close(&pair[0]);
}

static void check_far_end(struct port *port, size_t most)
{
	static uint8_t bytes[UINT16_MAX];
	ssize_t length = recv(port->far_fd, bytes, most, 0);

	if (length <= 0)
		return;
	REQUIRE(!memcmp(bytes, pattern + port->read % PATTERN_PERIOD, (size_t)length));
	port->read += (size_t)length;
}

static void check_segment(struct fake_segment segment)
{
	if (segment.zone_port < 1 || segment.zone_port > PORTS || (segment.header.flags & TH_RST))
		return;

	struct port *port = &ports[segment.zone_port - 1];

	if (segment.header.flags & TH_SYN)
		port->peers_first = segment.header.sequence + 1;

	uint32_t offset = segment.header.sequence - port->peers_first;

	REQUIRE(!segment.length ||
		(offset + segment.length <= port->written &&
		 !memcmp(segment.payload, pattern + offset % PATTERN_PERIOD, segment.length)));
	port->peers_next = segment.header.sequence + (uint32_t)segment.length +
			   !!(segment.header.flags & (TH_SYN | TH_FIN));
	port->own_next = segment.header.acknowledged ?: 1;
}

static void take_step(struct input *input)
{
	static struct wire_message message;
	enum step step = input_u8(input) % STEP_COUNT;
	uint8_t number = input_u8(input);
	struct port *port = &ports[number % PORTS];

	if (step == SEGMENT) {
		send_segment(input, port);
	} else if (step == FRAME) {
		struct input frame = input_take(input, number);

		/* Its bytes would not fit the pattern. */
		if (frame_classify(frame.bytes, frame.length).tuple.remote_address !=
		    FAKE_REMOTE_ADDRESS)
			fake_link_send_frame(frame.bytes, frame.length);
	} else if (step == ORDER) {
		order(port, (enum wire_kind[]){WIRE_ACCEPT, WIRE_INBOUND,
					       WIRE_RESET}[number / PORTS % 3]);
	} else if (step == FAR_WRITE) {
		ssize_t sent = send(port->far_fd, pattern + port->written % PATTERN_PERIOD,
				    input_u16(input), MSG_NOSIGNAL);

		port->written += sent > 0 ? (size_t)sent : 0;
	} else if (step == FAR_READ) {
		check_far_end(port, input_u16(input));
	} else if (step == FAR_SHUT) {
		shutdown(port->far_fd, number / PORTS % 3);
	} else if (step == SET_BUFFERS) {
		fake_link.buffers = number;
	}
	for (int i = 0; step == TICK && i <= number; i++)
		stack_tick(&fake_link.stack);
	do
		fake_link_serve();
	while (wire_receive(&fake_link.broker, &message) > 0);
	while (fake_link.count)
		check_segment(fake_link_take(0));
}

FUZZ(input)
{
	for (size_t i = 0; !pattern[sizeof(pattern) - 1] && i < sizeof(pattern); i++)
		pattern[i] = 1 + i % PATTERN_PERIOD;
	for (uint16_t i = 0; i < PORTS; i++)
		ports[i] = (struct port){{FAKE_REMOTE_ADDRESS, FAKE_REMOTE_PORT, i + 1, 0},
					 .far_fd = -1};
	fake_link_open();
	for (int steps = 0; steps < MAX_STEPS && input->length; steps++)
		take_step(input);
	fake_link_close();
	for (int i = 0; i < PORTS; i++)
		scope_close(&ports[i].far_fd);
}
