#include "stack/flow.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/scope.h"

#define WINDOW_BYTES (512 << 10)
#define WINDOW_SCALE 8
/* More than a zone's kernel holds for one connection. */
#define ENDING_WINDOW_BYTES (8 << 20)
/* Past this much for all flows, each has only one segment waiting here. */
#define POOL_BYTES (32 << 20)
#define MAX_SCALE 14
#define DEFAULT_SEGMENT_BYTES 536
#define MIN_SEGMENT_BYTES 64
/* A short message needs only one of the zone's buffers, and finding more costs time. */
#define SHORT_BYTES 1400
/* Discarding costs a call, so a few short messages share one. */
#define DISCARD_BYTES 4096
/* More than the longest that Linux delays an ACK. */
#define FIRST_RETRY_TICKS (400 / FLOW_TICK_MS)
#define MAX_DOUBLINGS 7
#define MAX_GREETING_TICKS (120000 / FLOW_TICK_MS)
#define TURNS_OF_A_DIALOGUE 2
#define SEGMENTS_OF_A_STREAM 16
/* Well within the ten segments that Linux sends ahead at first. */
#define MAX_LATE_ACKS 4
#define LOST_AFTER_ACKS 3
#define NS_PER_SEQUENCE 4000

static uint8_t scratch[64 << 10];

static bool is_before(uint32_t first, uint32_t second)
{
	return (int32_t)(first - second) < 0;
}

static void take_options(struct flow *flow, const struct segment *syn)
{
	uint32_t max_bytes = syn->max_bytes ?: DEFAULT_SEGMENT_BYTES;

	flow->out.expected = syn->sequence + 1;
	flow->out.scale = syn->has_scale ? WINDOW_SCALE : 0;
	flow->in.scale = syn->has_scale ? MIN(syn->scale, MAX_SCALE) : 0;
	flow->in.max_bytes = MIN(MAX(max_bytes, MIN_SEGMENT_BYTES), FRAME_MAX_SEGMENT_BYTES);
	flow->in.window = syn->window;
}

void flow_init(struct flow *flow, struct flow_pool *pool, struct tuple tuple,
	       const struct segment *syn)
{
	/* It rises, so that a zone takes a new connection on the ports of one in TIME-WAIT. */
	uint32_t first = (uint32_t)(clock_read_ns(CLOCK_MONOTONIC) / NS_PER_SEQUENCE);

	*flow = (struct flow){.tuple = tuple,
			      .pool = pool,
			      .is_inbound = !syn,
			      .fd = -1,
			      .mate_fd = -1,
			      .in = {first, first, first, .recovery_end = first}};
	if (syn)
		take_options(flow, syn);
	if (syn && tuple.remote_address == pool->in_dialogue.remote_address &&
	    tuple.remote_port == pool->in_dialogue.remote_port)
		flow->out.lone_turns = TURNS_OF_A_DIALOGUE;
}

void flow_attach(struct flow *flow, int fd, int mate_fd)
{
	flow->phase = FLOW_GREETING;
	flow->fd = fd;
	flow->mate_fd = mate_fd;
	flow->in.must_seek = true;
}

/* All that was acknowledged is owed to the peer, if the zone came to its end. */
void flow_abandon(struct flow *flow)
{
	if (flow->phase != FLOW_OVER)
		flow->news |= flow->out.has_fin && !flow->in.is_broken ? NEWS_LEFT : NEWS_RESET;
	flow->phase = FLOW_OVER;
	flow->owes_reset = false;
}

static void reset(struct flow *flow)
{
	flow->phase = FLOW_OVER;
	flow->news |= NEWS_RESET;
	flow->owes_reset = true;
}

void flow_break(struct flow *flow)
{
	flow->in.is_broken = flow->in.is_readable = flow->in.has_more_than_it_shows = true;
	if (flow->phase == FLOW_DIALLING || flow->is_queued)
		reset(flow);
}

static void keep_unsent(struct flow *flow, const void *bytes, size_t length)
{
	byte_queue_append(&flow->out.unsent, bytes, length);
	flow->pool->unsent_bytes += length;
}

static void drop_unsent(struct flow *flow, size_t length)
{
	byte_queue_drop(&flow->out.unsent, length);
	flow->pool->unsent_bytes -= length;
}

void flow_clear(struct flow *flow)
{
	drop_unsent(flow, flow->out.unsent.length);
}

/* Returns how many bytes the socket took. */
static size_t write_out(struct flow *flow, struct iovec *parts, int count)
{
	ssize_t sent = sendmsg(flow->fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = count},
			       MSG_NOSIGNAL | MSG_DONTWAIT);

	if (sent < 0 && errno != EAGAIN)
		flow_break(flow);
	return (size_t)MAX(sent, 0);
}

static void write_unsent(struct flow *flow)
{
	struct byte_queue *unsent = &flow->out.unsent;
	size_t sent =
		unsent->length
			? write_out(flow, &(struct iovec){byte_queue_front(unsent), unsent->length},
				    1)
			: 0;

	drop_unsent(flow, sent);
	flow->owes_ack |= sent && !flow->out.has_fin;
	if (flow->out.has_fin && !unsent->length && !flow->out.is_shut && !flow->in.is_broken) {
		shutdown(flow->fd, SHUT_WR);
		flow->out.is_shut = true;
		flow->news |= NEWS_ZONE_CLOSED;
	}
}

void flow_change_socket(struct flow *flow, int fd)
{
	struct byte_queue later = flow->out.unsent;

	flow->out.unsent = (struct byte_queue){0};
	for (ssize_t length;
	     (length = recv(flow->mate_fd, scratch, sizeof(scratch), MSG_DONTWAIT)) > 0;)
		keep_unsent(flow, scratch, (size_t)length);
	byte_queue_append(&flow->out.unsent, byte_queue_front(&later), later.length);
	byte_queue_clear(&later);
	scope_close(&flow->fd);
	scope_close(&flow->mate_fd);
	flow->fd = fd;
	flow->mate_fd = -1;
	flow->in.must_seek = true;
	flow->out.is_shut = false;
	write_unsent(flow);
}

static size_t room_for_zone(const struct flow *flow)
{
	size_t limit = flow->pool->is_ending ? ENDING_WINDOW_BYTES : WINDOW_BYTES;
	size_t unsent = flow->out.unsent.length;

	if (flow->pool->unsent_bytes >= POOL_BYTES)
		return unsent ? 0 : FRAME_MAX_SEGMENT_BYTES;
	return limit > unsent ? limit - unsent : 0;
}

static void discard(struct flow *flow)
{
	while (flow->in.undiscarded) {
		/* Only TCP skips the copy. */
		ssize_t length = recv(flow->fd, scratch, MIN(flow->in.undiscarded, sizeof(scratch)),
				      MSG_TRUNC | MSG_DONTWAIT);

		if (length <= 0) {
			flow->in.undiscarded = 0;
			flow_break(flow);
			return;
		}
		flow->in.undiscarded -= (uint32_t)length;
	}
}

static void go_back(struct flow *flow)
{
	flow->in.next = flow->in.acknowledged;
	flow->in.recovery_end = flow->in.highest;
	flow->in.is_readable = flow->in.must_seek = true;
}

void flow_call_anew(struct flow *flow)
{
	go_back(flow);
	flow->in.retries = flow->in.idle_ticks = 0;
}

static void take_ack(struct flow *flow, const struct segment *segment, bool is_bare)
{
	uint32_t ack = segment->acknowledged, window = (uint32_t)segment->window << flow->in.scale;
	bool is_repeat = ack == flow->in.acknowledged;

	if (is_before(ack, flow->in.acknowledged))
		return;
	if (is_repeat && is_bare && window == flow->in.window && ack != flow->in.highest &&
	    !is_before(ack, flow->in.recovery_end) && ++flow->in.repeated_acks == LOST_AFTER_ACKS)
		go_back(flow);
	flow->in.window = window;
	if (is_repeat)
		return;
	flow->in.undiscarded +=
		ack - flow->in.acknowledged - (flow->in.has_fin && ack == flow->in.highest);
	flow->in.acknowledged = ack;
	flow->in.repeated_acks = flow->in.retries = flow->in.idle_ticks = 0;
	if (is_before(flow->in.recovery_end, ack))
		flow->in.recovery_end = ack;
	if (is_before(flow->in.next, ack)) {
		flow->in.next = ack;
		flow->in.must_seek = true;
	}
	/* The broker hands over only a stream whose pair is empty. */
	if (flow->in.undiscarded >= DISCARD_BYTES || flow->mate_fd >= 0)
		discard(flow);
}

/*
 * An ACK of its own costs the zone an interrupt, and one for each short write would keep its kernel
 * from joining them. But a program that writes a few times before it reads may be waiting for one.
 * So it is put off only in a dialogue of single segments, in a long stream, and for a first FIN.
 */
static void plan_ack(struct flow *flow, size_t length, bool is_fin)
{
	bool is_in_dialogue = !flow->out.segments && flow->out.lone_turns == TURNS_OF_A_DIALOGUE;
	bool is_streaming = flow->out.segments == SEGMENTS_OF_A_STREAM &&
			    length < FRAME_MAX_SEGMENT_BYTES / 2 && flow->late_acks < MAX_LATE_ACKS;

	flow->out.segments = MIN(flow->out.segments + 1, SEGMENTS_OF_A_STREAM);
	if (is_fin ? !flow->in.has_fin && !flow->pool->is_ending : is_in_dialogue || is_streaming)
		flow->late_acks++;
	else
		flow->owes_ack = true;
}

static void note_peers_turn(struct flow *flow)
{
	if (flow->out.segments == 1) {
		flow->out.lone_turns = MIN(flow->out.lone_turns + 1, TURNS_OF_A_DIALOGUE);
	} else if (flow->out.segments) {
		flow->out.lone_turns = 0;
	}
	if (flow->out.segments && !flow->has_had_turn)
		flow->pool->in_dialogue = flow->out.lone_turns ? flow->tuple : (struct tuple){0};
	flow->has_had_turn |= flow->out.segments;
	flow->out.segments = 0;
	flow->owes_ack = false;
	flow->late_acks = 0;
}

static void take_data(struct flow *flow, const struct segment *segment, struct buffers *payload)
{
	uint32_t seen = flow->out.expected - segment->sequence;
	bool is_fin = segment->flags & TH_FIN;
	bool is_new = buffers_skip(payload, seen) && (payload->bytes || is_fin);
	/* The window is rounded down, and may have shrunk. */
	bool fits = payload->bytes <= room_for_zone(flow) + (1 << WINDOW_SCALE) ||
		    !flow->out.unsent.length;

	if (!is_new || !fits || flow->out.has_fin || flow->in.is_broken) {
		flow->owes_ack |= payload->bytes || is_fin ||
				  is_before(segment->sequence, flow->out.expected);
		return;
	}
	plan_ack(flow, payload->bytes, is_fin);
	flow->out.expected += (uint32_t)payload->bytes + is_fin;
	flow->out.has_fin = is_fin;
	if (payload->bytes) {
		flow->news |= NEWS_USED;
		if (!flow->out.unsent.length)
			buffers_skip(payload, write_out(flow, payload->parts, payload->count));
		for (int i = 0; i < payload->count; i++)
			keep_unsent(flow, payload->parts[i].iov_base, payload->parts[i].iov_len);
	}
	if (is_fin)
		write_unsent(flow);
}

static void end_if_closed(struct flow *flow)
{
	if (flow->out.has_fin && flow->in.has_fin && flow->in.acknowledged == flow->in.highest &&
	    !flow->owes_ack && !flow->late_acks)
		flow_abandon(flow);
}

/* False if it acknowledges something else than our SYN. */
static bool finish_greeting(struct flow *flow, const struct segment *segment)
{
	bool is_syn = segment->flags & TH_SYN;

	if (!(segment->flags & TH_ACK)) {
		flow->in.next = flow->in.acknowledged;
		return true;
	}
	if (segment->acknowledged != flow->in.acknowledged + 1 || is_syn != flow->is_inbound)
		return false;
	flow->phase = FLOW_OPEN;
	if (flow->owes_receipt)
		write_out(flow, &(struct iovec){&(uint8_t){WIRE_RECEIPT}, 1}, 1);
	flow->in.acknowledged = flow->in.next = flow->in.highest = segment->acknowledged;
	flow->in.retries = flow->in.idle_ticks = 0;
	if (is_syn)
		take_options(flow, segment);
	return true;
}

/* Against one that was meant for an earlier connection on these ports. */
static bool is_plausible_reset(const struct flow *flow, const struct segment *segment)
{
	if (flow->phase == FLOW_GREETING && flow->is_inbound)
		return (segment->flags & TH_ACK) &&
		       segment->acknowledged == flow->in.acknowledged + 1;
	return segment->sequence - flow->out.expected + ENDING_WINDOW_BYTES <=
	       2 * ENDING_WINDOW_BYTES;
}

bool flow_hear(struct flow *flow, const struct segment *segment, struct buffers *payload)
{
	if (segment->flags & TH_RST) {
		if (is_plausible_reset(flow, segment))
			flow_abandon(flow);
		return true;
	}
	if (flow->phase == FLOW_GREETING && !finish_greeting(flow, segment))
		return false;
	if (flow->phase != FLOW_OPEN)
		return true;
	if ((segment->flags & (TH_SYN | TH_ACK)) != TH_ACK ||
	    is_before(flow->in.highest, segment->acknowledged)) {
		flow->owes_ack = true;
		return true;
	}
	take_ack(flow, segment, !payload->bytes && !(segment->flags & TH_FIN));
	take_data(flow, segment, payload);
	end_if_closed(flow);
	return true;
}

uint32_t flow_wanted_events(const struct flow *flow)
{
	return EPOLLIN | EPOLLPRI | EPOLLRDHUP | EPOLLET | (flow->out.unsent.length ? EPOLLOUT : 0);
}

void flow_note_events(struct flow *flow, uint32_t events)
{
	if (flow->phase == FLOW_OVER)
		return;
	flow->in.has_more_than_it_shows |= events & (EPOLLPRI | EPOLLRDHUP | EPOLLHUP | EPOLLERR);
	flow->in.is_readable |= (events & EPOLLIN) || flow->in.has_more_than_it_shows;
	/* No read would find the error if the zone's window is shut, or the peer had closed. */
	if ((events & EPOLLERR) && !flow->out.is_shut)
		write_out(flow, NULL, 0);
	write_unsent(flow);
}

static bool has_sent_fin(const struct flow *flow)
{
	return flow->in.has_fin && flow->in.next == flow->in.highest;
}

/* How many bytes the next segment may have. */
static size_t sendable(const struct flow *flow)
{
	uint32_t in_flight = flow->in.next - flow->in.acknowledged;

	if (!flow->in.is_readable || has_sent_fin(flow) || in_flight >= flow->in.window)
		return 0;
	return MIN(flow->in.window - in_flight, flow->in.max_bytes);
}

bool flow_has_words(const struct flow *flow)
{
	if (flow->phase == FLOW_GREETING)
		return !flow->is_queued && flow->in.next == flow->in.acknowledged;
	if (flow->phase == FLOW_OPEN)
		return flow->owes_ack || flow->owes_probe || flow->in.is_broken || sendable(flow);
	return flow->owes_reset;
}

static struct segment next_segment(const struct flow *flow, uint8_t flags)
{
	size_t window = room_for_zone(flow) >> (flags & TH_SYN ? 0 : flow->out.scale);

	return (struct segment){flow->in.next, flow->out.expected,
				(uint16_t)MIN(window, UINT16_MAX), .flags = flags};
}

static bool say(struct cable *cable, struct tuple tuple, const struct segment *segment)
{
	uint8_t headers[FRAME_MAX_HEADER_BYTES];
	size_t length = frame_write_segment(headers, tuple, segment, 0);
	struct buffers room;

	if (!cable->borrow(cable, length, length, &room))
		return false;
	buffers_write(&room, headers, length);
	cable->give(cable, length, true);
	return true;
}

static void advance(struct flow *flow, size_t count)
{
	flow->in.next += (uint32_t)count;
	if (is_before(flow->in.highest, flow->in.next))
		flow->in.highest = flow->in.next;
}

static bool say_syn(struct flow *flow, struct cable *cable)
{
	struct segment syn = next_segment(flow, flow->is_inbound ? TH_SYN : TH_SYN | TH_ACK);

	syn.max_bytes = FRAME_MAX_SEGMENT_BYTES;
	syn.has_scale = flow->is_inbound || flow->out.scale;
	syn.scale = WINDOW_SCALE;
	if (!say(cable, flow->tuple, &syn))
		return false;
	cable->has_idle_ack_coming |= !flow->is_inbound && !flow->in.is_readable;
	advance(flow, 1);
	return true;
}

/* Into the room after the headers. Returns as recv() does. */
static ssize_t peek(struct flow *flow, const struct buffers *room)
{
	int offset = (int)(flow->in.undiscarded + flow->in.next - flow->in.acknowledged);
	struct iovec first = room->parts[0];

	if (flow->in.must_seek &&
	    setsockopt(flow->fd, SOL_SOCKET, SO_PEEK_OFF, &offset, sizeof(offset)))
		return -1;
	flow->in.must_seek = false;
	room->parts[0] = (struct iovec){(char *)first.iov_base + FRAME_TCP_PAYLOAD,
					first.iov_len - FRAME_TCP_PAYLOAD};

	ssize_t length = recvmsg(
		flow->fd, &(struct msghdr){.msg_iov = room->parts, .msg_iovlen = room->count},
		MSG_PEEK | MSG_DONTWAIT);

	room->parts[0] = first;
	return length;
}

static bool say_data(struct flow *flow, struct cable *cable)
{
	size_t most = MIN(sendable(flow), flow->in.is_bulky ? SIZE_MAX : SHORT_BYTES);
	uint8_t headers[FRAME_MAX_HEADER_BYTES];
	struct buffers room;

	if (!cable->borrow(cable, FRAME_TCP_PAYLOAD + 1, FRAME_TCP_PAYLOAD + most, &room))
		return false;

	ssize_t length = peek(flow, &room);

	if (length < 0 && errno != EAGAIN)
		flow_break(flow);
	if (length < 0 || (!length && flow->in.is_broken)) {
		flow->in.is_readable = false;
		cable->give(cable, 0, true);
		return true;
	}

	bool is_full = (size_t)length == room.bytes - FRAME_TCP_PAYLOAD;
	struct segment segment = next_segment(flow, TH_ACK | (length ? TH_PUSH : TH_FIN));

	flow->in.is_readable = is_full || (length && flow->in.has_more_than_it_shows);
	flow->in.is_bulky = is_full || length > SHORT_BYTES;
	flow->in.has_fin |= !length;
	cable->has_idle_ack_coming |= !length && flow->out.has_fin;
	flow->news |= length ? NEWS_USED : NEWS_PEER_CLOSED;
	note_peers_turn(flow);
	advance(flow, (size_t)length ?: 1);
	buffers_write(&room, headers,
		      frame_write_segment(headers, flow->tuple, &segment, (size_t)length));
	cable->give(cable, FRAME_TCP_PAYLOAD + (size_t)length, true);
	return true;
}

/* A probe lies before the window, so that the zone must answer it. */
static bool say_ack(struct flow *flow, struct cable *cable)
{
	struct segment segment = next_segment(flow, flow->owes_reset ? TH_RST | TH_ACK : TH_ACK);

	segment.sequence = flow->owes_probe ? flow->in.acknowledged - 1 : flow->in.highest;
	if (!say(cable, flow->tuple, &segment))
		return false;
	flow->owes_ack &= flow->owes_probe;
	flow->late_acks = flow->owes_probe ? flow->late_acks : 0;
	flow->owes_probe = flow->owes_reset = false;
	end_if_closed(flow);
	return true;
}

bool flow_speak(struct flow *flow, struct cable *cable)
{
	if (flow->phase == FLOW_GREETING)
		return say_syn(flow, cable);
	if (flow->phase == FLOW_OPEN && sendable(flow))
		return say_data(flow, cable);
	if (flow->phase == FLOW_OPEN && flow->in.is_broken)
		reset(flow);
	flow->owes_probe &= !flow->owes_reset;
	return say_ack(flow, cable);
}

bool flow_tick(struct flow *flow)
{
	bool is_in_flight = flow->in.acknowledged != flow->in.highest;
	bool is_shut_out = !flow->in.window && flow->in.is_readable && !has_sent_fin(flow);

	if (flow->phase == FLOW_DIALLING || flow->phase == FLOW_OVER || flow->is_queued)
		return false;
	/* An open one is never given up, since the zone may be paused for any time. */
	if (flow->phase == FLOW_GREETING && ++flow->greeting_ticks == MAX_GREETING_TICKS) {
		reset(flow);
		return false;
	}
	discard(flow);
	flow->owes_ack |= flow->late_acks > 0;
	if (!is_in_flight && !is_shut_out) {
		flow->in.retries = flow->in.idle_ticks = 0;
		return false;
	}
	if (++flow->in.idle_ticks < FIRST_RETRY_TICKS << MIN(flow->in.retries, MAX_DOUBLINGS))
		return true;
	flow->in.idle_ticks = 0;
	flow->in.retries = MIN(flow->in.retries + 1, MAX_DOUBLINGS);
	go_back(flow);
	flow->owes_probe = flow->phase == FLOW_OPEN && !flow->in.window;
	return true;
}

void flow_refuse(struct cable *cable, const struct frame *frame)
{
	const struct segment *stray = &frame->segment;
	uint32_t end = stray->sequence + (uint32_t)frame->payload_length +
		       !!(stray->flags & TH_SYN) + !!(stray->flags & TH_FIN);

	if (stray->flags & TH_RST)
		return;
	say(cable, frame->tuple,
	    stray->flags & TH_ACK
		    ? &(struct segment){.sequence = stray->acknowledged, .flags = TH_RST}
		    : &(struct segment){.acknowledged = end, .flags = TH_RST | TH_ACK});
}
