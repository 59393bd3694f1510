#include "gateway/broker/streams.h"

#include <errno.h>
#include <limits.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/queue.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/watch.h"
#include "gateway/broker/bindings.h"
#include "gateway/broker/broker.h"
#include "gateway/broker/budget.h"
#include "gateway/broker/delivery.h"
#include "gateway/broker/stream.h"
#include "gateway/interceptor/interceptor.h"

#define EDGES (EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET)

static TAILQ_HEAD(, stream) streams = TAILQ_HEAD_INITIALIZER(streams);
static bool is_delivering(const void *owner);
static void evict(void *owner);
static struct seats seats = {
	.each = TAILQ_HEAD_INITIALIZER(seats.each), .is_delivering = is_delivering, .evict = evict};
static bool any_wants_turn, has_zone_ended;
static uint64_t first_due_ms = UINT64_MAX;

static void reset_at_close(int fd, bool is_reset)
{
	setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = is_reset},
		   sizeof(struct linger));
}

static void close_end(struct relay_end *end, bool is_reset)
{
	if (end->fd >= 0)
		reset_at_close(end->fd, is_reset);
	/* Unread input would turn the close into a reset. */
	if (!is_reset && !end->has_ended)
		recv(end->fd, NULL, INT_MAX, MSG_TRUNC);
	watch_close(&end->fd);
	byte_queue_clear(&end->pending);
}

/* Names share addresses, so this waits until the zone has said which it means, or never will. */
static void record_once(struct stream *stream)
{
	if (!stream->is_recorded)
		broker_report_allowed(&stream->destination, NULL);
	stream->is_recorded = true;
}

static void deny(struct stream *stream, const struct destination *claimed,
		 enum denial_reason reason)
{
	budget_deny(claimed, reason);
	stream->is_recorded = true;
}

void stream_end(struct stream *stream, bool is_reset)
{
	record_once(stream);
	broker.ledger->cut += has_zone_ended && is_reset && stream->phase == OPEN;
	if (stream->interception)
		interceptor.close(stream->interception);
	if (stream->phase < AWAITING_STACK)
		wire_send(broker.stack_fd, WIRE_REFUSE, stream->tuple, stream->syn,
			  stream->syn_length);
	close_end(&stream->zone, is_reset);
	close_end(&stream->remote, is_reset);
	greeting_clear(&stream->greeting);
	TAILQ_REMOVE(&streams, stream, link);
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

	return !has_reached_remote(stream) || delivery_of(stream->zone.fd).has_unsent;
}

/* The zone may yet read what its peer said before closing. TLS shows by itself if it was cut. */
static void evict(void *owner)
{
	struct stream *stream = owner;

	if (stream->remote.is_shut || stream->interception)
		close_end(&stream->zone, false);
	stream_end(stream, true);
}

static uint64_t count_carried(void)
{
	return broker.ledger->bytes_in + broker.ledger->bytes_out;
}

static void note_use(struct stream *stream, bool was_used)
{
	enum closer closer = stream->zone.has_ended ? CLOSED_BY_ZONE : CLOSED_BY_NOBODY;

	seats_note(&seats, &stream->seat, stream->remote.has_ended ? CLOSED_BY_PEER : closer,
		   was_used, clock_monotonic_ms());
}

static bool is_finished(const struct stream *stream)
{
	return stream->zone.is_shut && (stream->remote.is_shut || has_zone_ended) &&
	       has_reached_remote(stream);
}

static void pump(struct stream *stream)
{
	enum relay_result in = RELAY_IDLE, out = RELAY_IDLE;
	uint64_t carried = count_carried();

	if (!stream->interception) {
		in = relay_in(&stream->remote, stream->zone.fd, &stream->greeting);
		/* A write that fails takes the socket's error, and a read then finds only an end.
		 */
		stream->zone.is_cut = in >= RELAY_BROKEN;
		out = relay_out(&stream->zone, stream->remote.fd, &stream->greeting);
	}
	if (out == RELAY_TO_INTERCEPT)
		stream->interception =
			interceptor.open(&stream->destination, &stream->zone, &stream->remote);
	if (stream->interception)
		out = interceptor.pump(stream->interception, &stream->due_ms);
	if (stream->due_ms)
		first_due_ms = MIN(first_due_ms, stream->due_ms);
	if (stream->greeting.phase == GREETING_OPEN || stream->greeting.has_spoken)
		record_once(stream);
	broker.ledger->malformed += out == RELAY_MALFORMED;
	if (out == RELAY_MALFORMED && !stream->interception)
		deny(stream, &stream->destination, DENIAL_NO_NAME);
	if (out == RELAY_OVER_LIMIT)
		budget_deny(&stream->destination, DENIAL_LIMIT);
	note_use(stream, carried != count_carried());
	stream->wants_turn = in != RELAY_IDLE || out != RELAY_IDLE;
	any_wants_turn |= stream->wants_turn;
	/* An ended zone does not wait for a reader that could only get a part. */
	if (in >= RELAY_BROKEN || out >= RELAY_BROKEN ||
	    (has_zone_ended && stream->is_reset_by_zone && !stream->zone.is_shut))
		stream_end(stream, true);
	else if (is_finished(stream))
		stream_end(stream, false);
}

static void note_events(struct relay_end *end, uint32_t events)
{
	end->has_hung_up |= events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR);
	end->is_readable |= (events & EPOLLIN) || end->has_hung_up;
}

static void serve_zone_end(void *owner, uint32_t events)
{
	struct stream *stream = owner;

	note_events(&stream->zone, events);
	stream->is_reset_by_zone |= events & EPOLLERR;
	pump(stream);
}

static void serve_remote_end(void *owner, uint32_t events)
{
	struct stream *stream = owner;

	note_events(&stream->remote, events);
	if (stream->phase == OPEN)
		pump(stream);
}

static void watch_end(struct stream *stream, struct relay_end *end, int fd, watch_callback *serve)
{
	end->fd = fd;
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
	/* From the start, so that the peer of a gateway that is killed sees no clean end. */
	if (end == &stream->remote)
		reset_at_close(fd, true);
	watch_set(fd, EDGES, serve, stream);
}

void stream_open(struct stream *stream)
{
	stream->phase = AWAITING_STACK;
	watch_end(stream, &stream->remote, stream->remote.fd, serve_remote_end);
	if (!wire_send(broker.stack_fd, stream->is_inbound ? WIRE_INBOUND : WIRE_ACCEPT,
		       stream->tuple, stream->syn, stream->syn_length))
		stream_end(stream, true);
}

static void set_destination(struct stream *stream, const struct destination *destination,
			    enum verdict verdict)
{
	stream->is_recorded &= !strcmp(destination->name, stream->destination.name);
	stream->destination = *destination;
	stream->verdict = verdict;
	stream->had_tls_to_open = policy_opens_tls(&broker.settings, destination, verdict);
}

static enum verdict judge_name(const struct stream *stream, const char *name,
			       struct destination *claimed)
{
	if (strcmp(name, stream->destination.name) != 0)
		return bindings_judge(stream->tuple, PROTOCOL_TCP, name, claimed);
	*claimed = stream->destination;
	return stream->verdict;
}

static bool accepts_name(void *owner, const char *name)
{
	struct stream *stream = owner;
	struct destination claimed;
	enum verdict verdict = judge_name(stream, name, &claimed);

	if (verdict >= VERDICT_BY_NAME) {
		set_destination(stream, &claimed, MIN(verdict, VERDICT_BY_NAME));
		record_once(stream);
		return true;
	}
	/* A rule for the name helps only if the zone was given this address for it. */
	enum denial_reason reason = claimed.name[0] ? DENIAL_NO_RULE : DENIAL_WRONG_NAME;

	(void)snprintf(claimed.name, sizeof(claimed.name), "%s", name);
	deny(stream, *name ? &claimed : &stream->destination, *name ? reason : DENIAL_NO_NAME);
	return false;
}

static bool opens_name(void *owner, const char *name)
{
	struct stream *stream = owner;
	struct destination claimed;
	/* Without a name, it is opened as the host that allowed it, which the server must prove. */
	bool is_implied = !*name && stream->verdict != VERDICT_BY_ADDRESS;
	enum verdict verdict =
		judge_name(stream, is_implied ? stream->destination.name : name, &claimed);

	if (!policy_opens_tls(&broker.settings, &claimed, verdict))
		return false;
	set_destination(stream, &claimed, VERDICT_BY_REQUEST);
	record_once(stream);
	return true;
}

void stream_expect_greeting(struct stream *stream)
{
	struct greeting *greeting = &stream->greeting;

	*greeting = (struct greeting){.port = stream->tuple.remote_port,
				      .may_be_opened = bindings_any_opens_tls(stream->tuple),
				      .accepts_name = accepts_name,
				      .opens_name = opens_name,
				      .owner = stream};
	if (stream->verdict == VERDICT_BY_REQUEST)
		greeting->expects = GREETING_ONLY_WEB;
	else if (stream->verdict == VERDICT_BY_ADDRESS && greeting->may_be_opened)
		greeting->expects = GREETING_ANYTHING;
	else if (stream->verdict == VERDICT_BY_ADDRESS)
		greeting->phase = GREETING_OPEN;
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
	stream->tuple = tuple;
	set_destination(stream, destination, verdict);
	stream->zone.fd = stream->remote.fd = -1;
	TAILQ_INSERT_TAIL(&streams, stream, link);
	return stream;
}

struct stream *stream_find(struct tuple tuple)
{
	struct stream *stream;

	TAILQ_FOREACH(stream, &streams, link)
		if (!memcmp(&stream->tuple, &tuple, sizeof(tuple)))
			break;
	return stream;
}

void streams_attach(struct tuple tuple, int fd)
{
	struct stream *stream = stream_find(tuple);

	if (!stream || stream->phase != AWAITING_STACK) {
		scope_close(&fd);
	} else if (fd < 0) {
		stream_end(stream, true);
	} else {
		stream->phase = OPEN;
		watch_end(stream, &stream->zone, fd, serve_zone_end);
	}
}

/*
 * One that its address let out was never held to a name, so a name cannot keep it open. One whose
 * host has been given a secret must be made anew, to be opened.
 */
static bool is_still_allowed(const struct stream *stream)
{
	enum verdict verdict = broker_decide(&stream->destination);

	if (verdict < stream->verdict)
		return false;
	if (stream->interception)
		return interceptor.is_still_allowed(stream->interception);
	return stream->had_tls_to_open ||
	       !policy_opens_tls(&broker.settings, &stream->destination, verdict);
}

void streams_review(void)
{
	for (struct stream *stream = TAILQ_FIRST(&streams), *next; stream; stream = next) {
		next = TAILQ_NEXT(stream, link);
		if (!stream->is_inbound && !is_still_allowed(stream))
			stream_end(stream, true);
	}
}

void streams_outlive_zone(void)
{
	has_zone_ended = true;
	for (struct stream *stream = TAILQ_FIRST(&streams), *next; stream; stream = next) {
		next = TAILQ_NEXT(stream, link);
		if (stream->phase == OPEN)
			pump(stream);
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
			any_wants_turn = stream->wants_turn = true;
	}
	return 0;
}

/* Each goes to the back after its turn, so that all share a limited rate. */
int streams_tick(void)
{
	int due_in_ms = wake_those_due();
	struct stream *stream;

	if (!any_wants_turn)
		return due_in_ms;
	if (budget_wait_ms())
		return budget_wait_ms();
	TAILQ_FOREACH(stream, &streams, link)
		if (stream->wants_turn)
			break;
	any_wants_turn = stream != NULL;
	if (stream) {
		TAILQ_REMOVE(&streams, stream, link);
		TAILQ_INSERT_TAIL(&streams, stream, link);
		pump(stream);
	}
	return 0;
}
