#include "fake_link.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/param.h>

#include "base/memory.h"
#include "base/scope.h"
#include "base/watch.h"

#define IP_SOURCE 26
#define FIRST_PART_BYTES 200

struct fake_link fake_link;

static uint8_t frame[ALCOVE_NET_MAX_FRAME_BYTES];
static uint8_t *taken;
static struct iovec parts[2];

static void require(bool holds)
{
	if (!holds)
		abort();
}

static struct buffers in_two_parts(uint8_t *bytes, size_t length, size_t first)
{
	first = MIN(first, length);
	parts[0] = (struct iovec){bytes, first};
	parts[1] = (struct iovec){bytes + first, length - first};
	return (struct buffers){parts, !!first + (first < length), length};
}

static bool borrow(struct cable *cable, size_t least, size_t most, struct buffers *room)
{
	(void)cable;
	require(least <= most && most <= sizeof(frame));
	*room = in_two_parts(frame, most, FIRST_PART_BYTES);
	return fake_link.buffers && fake_link.count < FAKE_LINK_MAX_FRAMES;
}

/* So that the product's own writer and reader serve the zone's side too. */
static void turn_round(uint8_t *bytes)
{
	uint8_t old[12];

	memcpy(old, bytes + IP_SOURCE, sizeof(old));
	memcpy(bytes + IP_SOURCE, old + 4, 4);
	memcpy(bytes + IP_SOURCE + 4, old, 4);
	memcpy(bytes + FRAME_TCP_START, old + 10, 2);
	memcpy(bytes + FRAME_TCP_START + 2, old + 8, 2);
}

static void give(struct cable *cable, size_t length, bool is_tcp)
{
	(void)cable;
	fake_link.buffers -= length > 0;
	if (!length || !is_tcp)
		return;
	turn_round(frame);

	struct frame read = frame_classify(frame, length);
	uint8_t *payload = memory_zeroed(read.payload_length + 1);

	require(read.kind == FRAME_SEGMENT || !read.tuple.remote_port);
	memcpy(payload, frame + read.payload_offset, read.payload_length);
	fake_link.segments[fake_link.count++] = (struct fake_segment){
		read.tuple.zone_port, read.segment, read.payload_length, payload};
}

static void do_nothing(struct cable *cable)
{
	(void)cable;
}

void fake_link_open(void)
{
	static struct cable cable = {borrow, give, do_nothing, .resume = do_nothing};
	static bool has_watches;
	int pair[2];

	has_watches = has_watches || !watch_setup();
	require(!socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, pair));
	fake_link = (struct fake_link){.broker.fd = pair[0], .buffers = SIZE_MAX};
	stack_init(&fake_link.stack, &cable);
	/* It is no timer, so it never fires. */
	fake_link.stack.timer = dup(pair[0]);
	stack_connect(&fake_link.stack, pair[1]);
	stack_finish_turn(&fake_link.stack);
}

void fake_link_close(void)
{
	shutdown(fake_link.broker.fd, SHUT_RDWR);
	wire_flush(&fake_link.broker);
	close(fake_link.broker.fd);
	stack_leave(&fake_link.stack);
	require(!fake_link.stack.count && !fake_link.stack.pool.unsent_bytes);
	while (fake_link.count)
		fake_link_take(0);
}

void fake_link_serve(void)
{
	struct watch_batch batch;

	stack_finish_turn(&fake_link.stack);
	do {
		watch_wait(&batch, 0);
		watch_dispatch(&batch);
	} while (batch.count > 0);
}

void fake_link_send_frame(const void *bytes, size_t length)
{
	scoped_memory uint8_t *copy = memcpy(memory_zeroed(length + 1), bytes, length);
	struct iovec pieces[] = {{copy, length / 2}, {copy + length / 2, length - length / 2}};

	stack_take_frame(&fake_link.stack, &(struct buffers){pieces, 2, length});
	fake_link_serve();
}

void fake_link_send(const struct fake_segment *segment)
{
	static uint8_t bytes[ALCOVE_NET_MAX_FRAME_BYTES + FRAME_MAX_HEADER_BYTES];
	struct tuple tuple = {FAKE_REMOTE_ADDRESS, FAKE_REMOTE_PORT, segment->zone_port, 0};
	size_t length = frame_write_segment(bytes, tuple, &segment->header, segment->length);

	turn_round(bytes);
	if (segment->length)
		memcpy(bytes + length, segment->payload, segment->length);
	fake_link_send_frame(bytes, length + segment->length);
}

struct fake_segment fake_link_take(size_t index)
{
	struct fake_segment *place = &fake_link.segments[index], segment = *place;

	require(index < fake_link.count);
	memmove(place, place + 1, (--fake_link.count - index) * sizeof(*place));
	free(taken);
	taken = segment.payload;
	return segment;
}

void fake_link_make_pair(bool is_tcp, int pair[2])
{
	struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
	struct sockaddr *any = (struct sockaddr *)&address;

	if (!is_tcp) {
		require(!socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair));
		return;
	}

	scoped_fd int listener = socket(AF_INET, SOCK_STREAM, 0);

	pair[0] = socket(AF_INET, SOCK_STREAM, 0);
	require(!bind(listener, any, sizeof(address)) && !listen(listener, 1) &&
		!getsockname(listener, any, &(socklen_t){sizeof(address)}) &&
		!connect(pair[0], any, sizeof(address)));
	pair[1] = accept(listener, NULL, NULL);
	for (int i = 0; i < 2; i++) {
		fcntl(pair[i], F_SETFL, O_NONBLOCK);
		setsockopt(pair[i], IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
		setsockopt(pair[i], SOL_SOCKET, SO_OOBINLINE, &(int){1}, sizeof(int));
	}
}
