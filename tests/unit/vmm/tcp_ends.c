#include "tcp_ends.h"

#include <sys/param.h>

#include "base/scope.h"

#define SCALE 2

static const struct tuple tuple = {FAKE_REMOTE_ADDRESS, FAKE_REMOTE_PORT, PORT, FIRST_SEQUENCE};

struct broker_end broker;
struct zone_end zone;
uint8_t upwards[STREAM_BYTES], downwards[STREAM_BYTES];

int fill_streams(void **state)
{
	unsigned int seed = 0;

	(void)state;
	for (size_t i = 0; i < STREAM_BYTES; i++) {
		upwards[i] = (uint8_t)rand_r(&seed);
		downwards[i] = (uint8_t)rand_r(&seed);
	}
	return 0;
}

int set_up(void **state)
{
	(void)state;
	memset(&broker, 0, sizeof(broker));
	memset(&zone, 0, sizeof(zone));
	zone.window = 200000;
	broker.sockets[0] = broker.sockets[1] = -1;
	fake_link_open();
	return 0;
}

int tear_down(void **state)
{
	(void)state;
	fake_link_close();
	scope_close(&broker.sockets[0]);
	scope_close(&broker.sockets[1]);
	byte_queue_clear(&broker.rest);
	return 0;
}

void hear_stack(void)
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

void order(enum wire_kind kind, const int *fds, size_t count)
{
	wire_send_fds(&fake_link.broker, (struct wire_header){kind, tuple}, fds, count);
	fake_link_serve();
}

struct fake_segment segment_at(size_t offset, size_t length, uint8_t flags)
{
	return (struct fake_segment){
		PORT,
		{FIRST_SEQUENCE + 1 + (uint32_t)offset,
		 zone.peers_first + (uint32_t)zone.received + zone.has_heard_fin,
		 (uint16_t)(zone.window >> SCALE), .flags = flags},
		length,
		upwards + MIN(offset, STREAM_BYTES)};
}

void say(size_t length, uint8_t flags)
{
	struct fake_segment segment = segment_at(zone.sent, length, flags);

	zone.sent += length + !!(flags & TH_FIN);
	fake_link_send(&segment);
}

void say_syn(uint8_t flags, uint16_t max_bytes)
{
	fake_link_send(
		&(struct fake_segment){PORT, .header = {FIRST_SEQUENCE, zone.peers_first, 60000,
							flags, true, SCALE, max_bytes}});
}

struct fake_segment expect(uint8_t flags)
{
	assert_int_not_equal(fake_link.count, 0);

	struct fake_segment segment = fake_link_take(0);

	assert_int_equal(segment.header.flags & ~TH_PUSH, flags);
	return segment;
}

void make_sockets(bool is_tcp)
{
	fake_link_make_pair(is_tcp, broker.sockets);
	if (setsockopt(broker.sockets[0], SOL_SOCKET, SO_PEEK_OFF, &(int){0}, sizeof(int))) {
		print_message("skipped: peeking at TCP with an offset needs Linux 6.9\n");
		skip();
	}
}

void open_connection(bool is_tcp, uint16_t max_bytes)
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

void tick(int count)
{
	while (count--)
		stack_tick(&fake_link.stack);
}
