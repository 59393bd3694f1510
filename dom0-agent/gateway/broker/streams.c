/*
 * The broker carries a stream for as long as it must read or meter it. Otherwise the stack gets the
 * far end's own socket, and the broker keeps a duplicate: to count by what the kernel says, to cut
 * it whatever the stack does, and to finish it when the zone has gone.
 */
#include "gateway/broker/streams.h"

#include <errno.h>
#include <limits.h>
#include <netinet/tcp.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/watch.h"
#include "gateway/broker/broker.h"
#include "gateway/broker/budget.h"
#include "gateway/broker/delivery.h"
#include "gateway/broker/naming.h"
#include "gateway/interceptor/interceptor.h"

#define EDGES (EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET)
#define FIRST_CLIENT_PORT 16384
/* Twice what a stack holds at once. */
#define MAX_REST_BYTES (64 << 20)

TAILQ_HEAD(streams, stream);
static struct streams streams = TAILQ_HEAD_INITIALIZER(streams);
static struct streams turns = TAILQ_HEAD_INITIALIZER(turns);
static void *by_tuple;
static bool is_delivering(const void *owner);
static void evict(void *owner);
static struct seats seats = {
	.each = TAILQ_HEAD_INITIALIZER(seats.each), .is_delivering = is_delivering, .evict = evict};
static bool has_zone_ended;
static uint64_t first_due_ms = UINT64_MAX;
static size_t rest_bytes;

static int compare_tuples(const void *first, const void *second)
{
	const struct tuple *one = first, *other = second;

	return tuple_compare_ports(one, other)
		       ?: (one->sequence > other->sequence) - (one->sequence < other->sequence);
}

struct stream *stream_find(struct tuple tuple)
{
	struct stream **found = tfind(&tuple, &by_tuple, compare_tuples);

	return found ? *found : NULL;
}

static void want_turn(struct stream *stream, bool wants_turn)
{
	if (stream->wants_turn)
		TAILQ_REMOVE(&turns, stream, turn_link);
	if (wants_turn)
		TAILQ_INSERT_TAIL(&turns, stream, turn_link);
	stream->wants_turn = wants_turn;
}

static bool has_unread(int fd)
{
	int bytes = 0;

	return !ioctl(fd, FIONREAD, &bytes) && bytes;
}

/* Brings the ledger up to date with one that the stack carries. Returns whether it had to. */
static bool count(struct stream *stream, struct delivery delivery)
{
	uint64_t in = MAX(delivery.received_bytes, stream->counted_in) - stream->counted_in;
	uint64_t out = MAX(delivery.sent_bytes, stream->counted_out) - stream->counted_out;

	budget_count_in(in);
	budget_count_out(out);
	stream->counted_in += in;
	stream->counted_out += out;
	return in || out;
}

static void reset_at_close(int fd, bool is_reset)
{
	setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = is_reset},
		   sizeof(struct linger));
}

/* A close would not do, since a stack may keep its copy. */
static void end_remote(struct stream *stream, bool is_reset)
{
	int fd = stream->remote.fd;
	struct delivery delivery = delivery_of(fd);

	if (stream->was_given_out)
		count(stream, delivery);
	if (is_reset) {
		(void)connect(fd, &(struct sockaddr){AF_UNSPEC}, sizeof(struct sockaddr));
	} else if (!delivery.is_over) {
		reset_at_close(fd, false);
		/* Unread input would turn the close into a reset. */
		recv(fd, NULL, INT_MAX, MSG_TRUNC | MSG_DONTWAIT);
		shutdown(fd, SHUT_RDWR);
	}
}

static void close_end(struct relay_end *end)
{
	watch_close(&end->fd);
	byte_queue_clear(&end->pending);
}

void stream_end(struct stream *stream, bool is_reset)
{
	naming_record_once(stream);
	broker.ledger->cut += has_zone_ended && is_reset && stream->phase >= RELAYED;
	if (stream->interception)
		interceptor.close(stream->interception);
	if (stream->remote.fd >= 0)
		end_remote(stream, is_reset);
	if (is_reset && !stream->is_left)
		broker_reset(stream->tuple);
	else if (stream->zone.fd >= 0)
		shutdown(stream->zone.fd, SHUT_RDWR);
	rest_bytes -= stream->stack.pending.length;
	if (stream->stack.fd == stream->remote.fd)
		stream->stack.fd = -1;
	close_end(&stream->stack);
	close_end(&stream->zone);
	close_end(&stream->remote);
	greeting_clear(&stream->greeting);
	want_turn(stream, false);
	TAILQ_REMOVE(&streams, stream, link);
	tdelete(stream, &by_tuple, compare_tuples);
	seats_leave(&seats, &stream->seat);
	free(stream);
}

/* A closed socket goes on sending, but only until its peer says something more. */
static bool has_reached_remote(const struct stream *stream)
{
	struct delivery delivery = delivery_of(stream->remote.fd);

	return !delivery.has_unsent && (stream->remote.has_ended || !delivery.has_unacknowledged);
}

static bool is_delivering(const void *owner)
{
	const struct stream *stream = owner;

	return !has_reached_remote(stream) || stream->stack.pending.length ||
	       (!stream->has_zone_heard_end && has_unread(stream->stack.fd));
}

/* The zone can still read what it has been given. */
static void evict(void *owner)
{
	stream_end(owner, true);
}

static void note_use(struct stream *stream, bool was_used)
{
	enum closer closer = stream->zone.has_ended ? CLOSED_BY_ZONE : CLOSED_BY_NOBODY;

	seats_note(&seats, &stream->seat, stream->remote.has_ended ? CLOSED_BY_PEER : closer,
		   was_used, clock_monotonic_ms());
}

/* In the stack's place. A peer that answers as it reads would stop if nobody took its answers. */
static enum relay_result finish_for_stack(struct stream *stream)
{
	struct relay_end *stack = &stream->stack;
	ssize_t sent = stack->pending.length
			       ? send(stack->fd, byte_queue_front(&stack->pending),
				      stack->pending.length, MSG_NOSIGNAL | MSG_DONTWAIT)
			       : 0;

	if (sent < 0 && errno != EAGAIN)
		return RELAY_BROKEN;
	byte_queue_drop(&stack->pending, (size_t)MAX(sent, 0));
	rest_bytes -= (size_t)MAX(sent, 0);
	if (!stack->pending.length && !stack->is_shut) {
		stack->is_shut = true;
		shutdown(stack->fd, SHUT_WR);
	}
	return relay_discard(stack);
}

static bool is_finished(const struct stream *stream)
{
	return stream->zone.is_shut && (stream->remote.is_shut || stream->is_left) &&
	       has_reached_remote(stream);
}

static bool can_hand_over(const struct stream *stream)
{
	const struct gateway_limits *limits = &broker.settings.limits;

	return stream->is_tcp && !limits->bytes_per_second && !limits->bytes_out &&
	       stream->greeting.phase == GREETING_OPEN && !stream->interception;
}

static bool is_at_rest(const struct stream *stream)
{
	return !stream->is_left && !stream->zone.has_ended && !stream->remote.has_ended &&
	       !stream->zone.pending.length && !stream->remote.pending.length &&
	       !has_unread(stream->stack.fd);
}

static void hand_over(struct stream *stream, enum wire_kind kind)
{
	naming_record_once(stream);
	stream->was_given_out = true;
	want_turn(stream, false);
	watch_clear(stream->remote.fd);
	watch_clear(stream->zone.fd);
	/* The stack finds its place by counting bytes, and an urgent one must count too. */
	setsockopt(stream->remote.fd, SOL_SOCKET, SO_OOBINLINE, &(int){1}, sizeof(int));
	wire_send_fds(&broker.stack, (struct wire_header){kind, stream->tuple}, &stream->remote.fd,
		      1);
}

/* Returns the worse of the two directions' results. */
static enum relay_result relay(struct stream *stream)
{
	enum relay_result in = RELAY_IDLE, out = RELAY_IDLE;
	uint64_t bytes_in = broker.ledger->bytes_in, bytes_out = broker.ledger->bytes_out;

	if (!stream->interception) {
		in = relay_in(&stream->remote, stream->zone.fd, &stream->greeting);
		/* The zone's end must not be passed on as a clean one. */
		out = in >= RELAY_BROKEN
			      ? in
			      : relay_out(&stream->zone, stream->remote.fd, &stream->greeting);
	}
	if (out == RELAY_TO_INTERCEPT)
		stream->interception =
			interceptor.open(&stream->destination, &stream->zone, &stream->remote);
	if (stream->interception)
		out = interceptor.pump(stream->interception, &stream->due_ms);
	if (stream->due_ms)
		first_due_ms = MIN(first_due_ms, stream->due_ms);
	if (stream->greeting.phase == GREETING_OPEN || stream->greeting.has_spoken)
		naming_record_once(stream);
	broker.ledger->malformed += out == RELAY_MALFORMED;
	if (out == RELAY_MALFORMED && !stream->interception)
		naming_deny(stream, &stream->destination, DENIAL_NO_NAME);
	if (out == RELAY_OVER_LIMIT)
		budget_deny(&stream->destination, DENIAL_LIMIT);
	stream->counted_in += broker.ledger->bytes_in - bytes_in;
	stream->counted_out += broker.ledger->bytes_out - bytes_out;
	note_use(stream,
		 bytes_in != broker.ledger->bytes_in || bytes_out != broker.ledger->bytes_out);
	return MAX(in, out);
}

static void pump(struct stream *stream)
{
	enum relay_result result = stream->is_left ? finish_for_stack(stream) : RELAY_IDLE;

	if (stream->phase == RELAYED) {
		enum relay_result relayed = relay(stream);

		result = MAX(result, relayed);
	} else {
		stream->zone.is_shut = stream->stack.is_shut;
		stream->remote.has_ended = stream->stack.has_ended;
	}
	want_turn(stream, result != RELAY_IDLE);
	if (result >= RELAY_BROKEN || is_finished(stream)) {
		stream_end(stream, result >= RELAY_BROKEN);
	} else if (stream->phase == RELAYED && can_hand_over(stream) && is_at_rest(stream)) {
		stream->phase = HANDING_OVER;
		hand_over(stream, WIRE_HAND_OVER);
	}
}

static void note_events(struct relay_end *end, uint32_t events)
{
	end->has_hung_up |= events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR);
	end->is_readable |= (events & EPOLLIN) || end->has_hung_up;
}

static void serve_zone_end(void *owner, uint32_t events)
{
	note_events(&((struct stream *)owner)->zone, events);
	pump(owner);
}

static void serve_remote_end(void *owner, uint32_t events)
{
	note_events(&((struct stream *)owner)->remote, events);
	pump(owner);
}

static void serve_stack_end(void *owner, uint32_t events)
{
	(void)events;
	pump(owner);
}

static void begin_relay(struct stream *stream)
{
	stream->phase = RELAYED;
	watch_set(stream->zone.fd, EDGES, serve_zone_end, stream);
	watch_set(stream->remote.fd, EDGES, serve_remote_end, stream);
}

void stream_open(struct stream *stream)
{
	enum wire_kind inbound =
		stream->destination.peer ? WIRE_INBOUND_WITH_RECEIPT : WIRE_INBOUND;
	enum wire_kind kind = stream->is_inbound ? inbound : WIRE_ACCEPT;
	int fd = stream->remote.fd, pair[2];

	stream->is_tcp = !setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
	/* From the start, so that the peer of a gateway that is killed sees no clean end. */
	reset_at_close(fd, true);
	if (stream->phase == ASKING_PROXY) {
		stream->counted_in = delivery_of(fd).received_bytes;
		stream->counted_out = delivery_of(fd).sent_bytes;
	}
	if (can_hand_over(stream)) {
		stream->phase = HANDED_OVER;
		stream->stack.fd = fd;
		hand_over(stream, kind);
	} else if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair)) {
		stream_end(stream, true);
	} else {
		stream->stack.fd = pair[0];
		stream->zone.fd = pair[1];
		begin_relay(stream);
		wire_send_fds(&broker.stack, (struct wire_header){kind, stream->tuple}, pair, 2);
	}
}

/* They go round, so that the zone has long forgotten the last connection from this one. */
static void choose_client_port(struct tuple *tuple)
{
	static uint16_t port;

	do {
		port = port < FIRST_CLIENT_PORT || port == UINT16_MAX ? FIRST_CLIENT_PORT
								      : port + 1;
		tuple->remote_port = port;
	} while (tfind(tuple, &by_tuple, tuple_compare_ports));
}

struct stream *stream_add(struct tuple tuple, const struct destination *destination,
			  enum verdict verdict)
{
	struct stream *stream = memory_zeroed(sizeof(*stream));

	stream->seat.owner = stream;
	if (budget_is_spent() ||
	    !seats_take(&seats, &stream->seat, broker.settings.limits.connections,
			clock_monotonic_ms())) {
		budget_deny(destination, DENIAL_LIMIT);
		free(stream);
		return NULL;
	}
	broker.ledger->connections++;
	if (!tuple.remote_port)
		choose_client_port(&tuple);
	stream->tuple = tuple;
	naming_set_destination(stream, destination, verdict);
	stream->zone.fd = stream->remote.fd = stream->stack.fd = -1;
	TAILQ_INSERT_TAIL(&streams, stream, link);
	if (!tsearch(stream, &by_tuple, compare_tuples))
		abort();
	return stream;
}

static void take_back(struct stream *stream)
{
	stream->is_left = true;
	if (stream->phase == HANDED_OVER && !stream->stack.pending.length &&
	    delivery_of(stream->remote.fd).is_over) {
		stream_end(stream, false);
		return;
	}
	if (stream->phase == HANDING_OVER)
		begin_relay(stream);
	watch_set(stream->stack.fd, EDGES, serve_stack_end, stream);
}

static void take_note(struct stream *stream, uint32_t news)
{
	if ((news & NEWS_TAKEN_OVER) && stream->phase == HANDING_OVER) {
		stream->phase = HANDED_OVER;
		watch_close(&stream->zone.fd);
		watch_close(&stream->stack.fd);
		stream->stack.fd = stream->remote.fd;
	}
	stream->has_zone_heard_end |= news & NEWS_PEER_CLOSED;
	if (news & NEWS_RESET) {
		/* What the zone said first is still judged, and passed on if there is room. */
		if (stream->phase == RELAYED) {
			stream->zone.is_readable = true;
			relay(stream);
		}
		stream->is_left = true;
		stream_end(stream, true);
	} else if ((news & NEWS_LEFT) && stream->phase >= RELAYED) {
		take_back(stream);
	} else if (stream->phase == HANDED_OVER) {
		stream->zone.has_ended |= news & NEWS_ZONE_CLOSED;
		stream->remote.has_ended |= stream->has_zone_heard_end;
		note_use(stream, count(stream, delivery_of(stream->remote.fd)));
	}
}

void streams_take_notes(const struct wire_message *message)
{
	struct wire_note note;

	for (size_t at = 0; at + sizeof(note) <= message->length; at += sizeof(note)) {
		memcpy(&note, message->payload + at, sizeof(note));

		struct stream *stream = stream_find(note.tuple);

		if (stream && !stream->is_left)
			take_note(stream, note.news);
	}
}

void streams_take_rest(const struct wire_message *message)
{
	struct stream *stream = stream_find(message->header.tuple);

	if (!stream || stream->is_left)
		return;
	rest_bytes += message->length;
	byte_queue_append(&stream->stack.pending, message->payload, message->length);
	if (rest_bytes > MAX_REST_BYTES)
		stream_end(stream, true);
}

void streams_review(void)
{
	for (struct stream *stream = TAILQ_FIRST(&streams), *next; stream; stream = next) {
		next = TAILQ_NEXT(stream, link);
		if ((!stream->is_inbound || stream->destination.peer) &&
		    !naming_is_still_allowed(stream))
			stream_end(stream, true);
	}
}

/* A stack that was killed may have closed it, and not said so. In a hand-over it may hold the end.
 */
static bool was_closed_by_stack(const struct stream *stream)
{
	return (stream->phase == RELAYED || stream->phase == HANDED_OVER) &&
	       send(stream->stack.fd, "", 0, MSG_NOSIGNAL | MSG_DONTWAIT) < 0 && errno == EPIPE;
}

void streams_outlive_zone(void)
{
	has_zone_ended = true;
	for (struct stream *stream = TAILQ_FIRST(&streams), *next; stream; stream = next) {
		next = TAILQ_NEXT(stream, link);
		if (stream->is_left)
			continue;
		if (was_closed_by_stack(stream))
			take_back(stream);
		else
			stream_end(stream, true);
	}
}

bool streams_are_left(void)
{
	return !TAILQ_EMPTY(&streams);
}

bool streams_are_in_use(void)
{
	const struct seat *seat;

	TAILQ_FOREACH(seat, &seats.each, link)
		if (seat->closer != CLOSED_BY_PEER || is_delivering(seat->owner))
			return true;
	return false;
}

uint64_t streams_count_delivered(void)
{
	const struct stream *stream;
	uint64_t bytes = 0;

	TAILQ_FOREACH(stream, &streams, link)
		bytes += delivery_of(stream->remote.fd).acknowledged_bytes;
	return bytes;
}

void streams_cut_all(void)
{
	for (struct stream *stream = TAILQ_FIRST(&streams), *next; stream; stream = next) {
		next = TAILQ_NEXT(stream, link);
		stream_end(stream, true);
	}
}

/* Returns the milliseconds until the next is due, or INT_MAX. */
static int wake_those_due(void)
{
	struct stream *stream;

	if (first_due_ms == UINT64_MAX)
		return INT_MAX;

	uint64_t now_ms = clock_monotonic_ms();

	if (first_due_ms > now_ms)
		return (int)(first_due_ms - now_ms);
	first_due_ms = UINT64_MAX;
	TAILQ_FOREACH(stream, &streams, link) {
		if (stream->due_ms > now_ms)
			first_due_ms = MIN(first_due_ms, stream->due_ms);
		else if (stream->due_ms)
			want_turn(stream, true);
	}
	return 0;
}

/* Each goes to the back after its turn, so that all share a limited rate. */
int streams_tick(void)
{
	int due_in_ms = wake_those_due();

	if (TAILQ_EMPTY(&turns))
		return due_in_ms;
	if (budget_wait_ms())
		return budget_wait_ms();
	pump(TAILQ_FIRST(&turns));
	return 0;
}
