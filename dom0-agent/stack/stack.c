#include "stack/stack.h"

#include <fcntl.h>
#include <netinet/tcp.h>
#include <search.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/timerfd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/watch.h"

/* Twice what the broker can be set to allow. */
#define MAX_CONNECTIONS 32768
/* How long the broker may wait to hear of mere use, and of a clean ending. */
#define USE_TICKS (200 / FLOW_TICK_MS)
#define ENDING_TICKS 2
#define LAST_WORDS_MS 120000
/* After which a call that the zone has not answered gives way to the next. */
#define RING_TICKS 2
#define CLEAN_ENDINGS (NEWS_ZONE_CLOSED | NEWS_PEER_CLOSED | NEWS_LEFT)
#define MAX_NOTES_BYTES (256 * sizeof(struct wire_note))

struct connection {
	struct flow flow; /* begins with the tuple, which is the key */
	struct stack *stack;
	TAILQ_ENTRY(connection) speaking_link, ticking_link, calling_link;
	struct connections *calling; /* the list that it is in, or NULL */
	unsigned int ring_ticks;
	bool is_speaking, is_ticking;
	uint32_t watched_events;
};

static void serve_socket(void *owner, uint32_t events);
static void serve_link(void *owner, uint32_t events);

static void tell(struct stack *stack, enum wire_kind kind, struct tuple tuple, const void *payload,
		 size_t length)
{
	if (stack->broker.fd >= 0)
		wire_send(&stack->broker, (struct wire_header){kind, tuple}, payload, length);
}

static void send_notes_with(struct stack *stack, enum wire_kind kind, struct tuple tuple)
{
	tell(stack, kind, tuple, byte_queue_front(&stack->notes), stack->notes.length);
	byte_queue_clear(&stack->notes);
	stack->noted_news = stack->notes_age = 0;
}

static void send_notes(struct stack *stack)
{
	if (stack->notes.length)
		send_notes_with(stack, WIRE_NOTES, (struct tuple){0});
}

static void note(struct stack *stack, struct tuple tuple, uint32_t news)
{
	if (stack->notes.length == MAX_NOTES_BYTES)
		send_notes(stack);
	byte_queue_append(&stack->notes, &(struct wire_note){tuple, news},
			  sizeof(struct wire_note));
	stack->noted_news |= news;
}

/*
 * Each message wakes the broker, so a clean ending waits a little for the next SYN. It cannot where
 * clients call, since one of those may need the room that it makes.
 */
static bool are_notes_due(const struct stack *stack)
{
	uint32_t patient = NEWS_USED | (stack->has_callers ? 0 : CLEAN_ENDINGS);

	return stack->noted_news & ~patient;
}

static void report(struct connection *connection)
{
	struct flow *flow = &connection->flow;
	const struct byte_queue *rest = &flow->out.unsent;

	for (size_t done = 0; (flow->news & NEWS_LEFT) && done < rest->length;
	     done += ALCOVE_NET_MTU)
		tell(connection->stack, WIRE_REST, flow->tuple, byte_queue_front(rest) + done,
		     MIN(rest->length - done, ALCOVE_NET_MTU));
	if (flow->news)
		note(connection->stack, flow->tuple, flow->news);
	flow->news = 0;
}

static void hear_timer(void *owner, uint32_t events)
{
	(void)events;
	stack_tick(owner);
}

/* It runs only while some connection is busy. Setting it also takes back its readiness. */
static void set_timer(struct stack *stack, bool is_ticking)
{
	struct itimerspec when = {
		.it_value = clock_timespec(is_ticking ? FLOW_TICK_MS * NS_PER_MS : 0)};

	if (stack->timer < 0 && (stack->timer = timerfd_create(CLOCK_MONOTONIC, 0)) >= 0)
		watch_set(stack->timer, EPOLLIN, hear_timer, stack);
	stack->is_ticking = !timerfd_settime(stack->timer, 0, &when, NULL) && is_ticking;
}

static void set_speaking(struct connection *connection, bool is_speaking)
{
	if (is_speaking && !connection->is_speaking)
		TAILQ_INSERT_TAIL(&connection->stack->speaking, connection, speaking_link);
	else if (!is_speaking && connection->is_speaking)
		TAILQ_REMOVE(&connection->stack->speaking, connection, speaking_link);
	connection->is_speaking = is_speaking;
}

static void set_ticking(struct connection *connection, bool is_ticking)
{
	if (is_ticking && !connection->is_ticking)
		TAILQ_INSERT_HEAD(&connection->stack->ticking, connection, ticking_link);
	else if (!is_ticking && connection->is_ticking)
		TAILQ_REMOVE(&connection->stack->ticking, connection, ticking_link);
	connection->is_ticking = is_ticking;
}

static void set_calling(struct connection *connection, struct connections *list)
{
	if (connection->calling)
		TAILQ_REMOVE(connection->calling, connection, calling_link);
	if (list)
		TAILQ_INSERT_TAIL(list, connection, calling_link);
	connection->calling = list;
	connection->flow.is_queued = list == &connection->stack->queued;
}

static struct connection *find_caller(const struct connections *list, uint16_t zone_port)
{
	struct connection *each;

	TAILQ_FOREACH(each, list, calling_link)
		if (each->flow.tuple.zone_port == zone_port)
			break;
	return each;
}

/*
 * One at a time for each port. A zone whose backlog is full drops a SYN, which can be sent again.
 * If it fills in the middle of a handshake, the zone drops the ACK and in the end resets the
 * client.
 */
static void begin_call(struct connection *connection)
{
	struct stack *stack = connection->stack;
	bool is_busy = find_caller(&stack->ringing, connection->flow.tuple.zone_port);

	stack->has_callers = true;
	set_calling(connection, is_busy ? &stack->queued : &stack->ringing);
}

static void end_call(struct connection *connection)
{
	struct stack *stack = connection->stack;
	struct connection *next =
		connection->flow.is_queued
			? NULL
			: find_caller(&stack->queued, connection->flow.tuple.zone_port);

	set_calling(connection, NULL);
	if (!next)
		return;
	set_calling(next, &stack->ringing);
	next->ring_ticks = 0;
	flow_call_anew(&next->flow);
	set_speaking(next, true);
}

/* So that a client whom the zone ignores holds nobody up. */
static void take_turns_at_calling(struct connection *connection)
{
	struct stack *stack = connection->stack;

	if (connection->calling != &stack->ringing || ++connection->ring_ticks < RING_TICKS ||
	    !find_caller(&stack->queued, connection->flow.tuple.zone_port))
		return;
	end_call(connection);
	set_calling(connection, &stack->queued);
}

/* Must follow whatever is done to a flow. It frees one that is over. */
static void settle(struct connection *connection)
{
	struct flow *flow = &connection->flow;
	struct stack *stack = connection->stack;
	bool is_over = flow->phase == FLOW_OVER;

	if (is_over) {
		watch_close(&flow->fd);
		watch_close(&flow->mate_fd);
	} else if (flow->fd >= 0 && flow_wanted_events(flow) != connection->watched_events) {
		connection->watched_events = flow_wanted_events(flow);
		watch_set(flow->fd, connection->watched_events, serve_socket, connection);
	}
	if (connection->calling && flow->phase != FLOW_GREETING)
		end_call(connection);
	/* Mere use waits for the tick, so that it does not wake the broker each time. */
	if (flow->news & ~NEWS_USED)
		report(connection);
	set_speaking(connection, flow_has_words(flow));
	set_ticking(connection, !is_over);
	if (!is_over || connection->is_speaking)
		return;
	tdelete(connection, &stack->by_ports, tuple_compare_ports);
	stack->count--;
	flow_clear(flow);
	free(connection);
}

static void abandon(struct connection *connection)
{
	flow_abandon(&connection->flow);
	settle(connection);
}

static struct connection *find(const struct stack *stack, struct tuple tuple)
{
	struct connection **found = tfind(&tuple, &stack->by_ports, tuple_compare_ports);

	return found ? *found : NULL;
}

/* NULL if there are too many, or the ports are taken. */
static struct connection *add(struct stack *stack, struct tuple tuple, const struct segment *syn)
{
	if (stack->count == MAX_CONNECTIONS || find(stack, tuple))
		return NULL;

	struct connection *connection = memory_zeroed(sizeof(*connection));

	flow_init(&connection->flow, &stack->pool, tuple, syn);
	connection->stack = stack;
	if (!tsearch(connection, &stack->by_ports, tuple_compare_ports))
		abort();
	stack->count++;
	return connection;
}

static bool say(struct stack *stack, const void *frame, size_t length)
{
	struct buffers room;

	if (!stack->cable->borrow(stack->cable, length, length, &room))
		return false;
	buffers_write(&room, frame, length);
	stack->cable->give(stack->cable, length, false);
	return true;
}

/* False if the cable ran out of room. Connections take turns, a segment each. */
static bool speak(struct stack *stack)
{
	uint8_t arp[FRAME_MAX_HEADER_BYTES];

	if (stack->owes_arp && !say(stack, arp, frame_write_arp(arp)))
		return false;
	stack->owes_arp = false;
	if (stack->held.length && !say(stack, byte_queue_front(&stack->held), stack->held.length))
		return false;
	byte_queue_clear(&stack->held);
	for (struct connection *connection; (connection = TAILQ_FIRST(&stack->speaking));) {
		if (flow_has_words(&connection->flow) &&
		    !flow_speak(&connection->flow, stack->cable))
			return false;
		set_speaking(connection, false);
		settle(connection);
	}
	return true;
}

static bool needs_ticks(const struct stack *stack)
{
	return !TAILQ_EMPTY(&stack->ticking) || stack->notes.length || stack->cable->is_lax;
}

static void watch_link(struct stack *stack)
{
	if (stack->broker.fd >= 0)
		watch_set(stack->broker.fd,
			  (stack->lacks_room ? 0 : EPOLLIN) |
				  (stack->wants_turn || stack->broker.outbox.length ? EPOLLOUT : 0),
			  serve_link, stack);
}

void stack_finish_turn(struct stack *stack)
{
	stack->lacks_room = !speak(stack);
	stack->cable->flush(stack->cable);
	if (are_notes_due(stack))
		send_notes(stack);
	if (!stack->is_ticking && needs_ticks(stack))
		set_timer(stack, true);
	watch_link(stack);
}

void stack_ask_for_turn(struct stack *stack)
{
	stack->wants_turn = true;
	watch_link(stack);
}

static void serve_socket(void *owner, uint32_t events)
{
	struct connection *connection = owner;
	struct stack *stack = connection->stack;
	/* A server that speaks first is waiting for the end of the handshake after all. */
	bool needs_ack = stack->cable->is_lax && connection->flow.phase == FLOW_GREETING;

	flow_note_events(&connection->flow, events);
	settle(connection);
	if (needs_ack)
		stack->cable->resume(stack->cable);
	stack_finish_turn(stack);
}

void stack_tick(struct stack *stack)
{
	if (stack->cable->is_lax)
		stack->cable->resume(stack->cable);
	for (struct connection *each = TAILQ_FIRST(&stack->ticking), *next; each; each = next) {
		take_turns_at_calling(each);

		bool is_busy = flow_tick(&each->flow);

		next = TAILQ_NEXT(each, ticking_link);
		report(each);
		if (is_busy || each->flow.phase == FLOW_OVER || flow_has_words(&each->flow))
			settle(each);
		else
			set_ticking(each, false);
	}
	if (stack->notes.length &&
	    ++stack->notes_age >= (stack->noted_news & CLEAN_ENDINGS ? ENDING_TICKS : USE_TICKS))
		send_notes(stack);
	set_timer(stack, needs_ticks(stack));
	stack_finish_turn(stack);
}

/* A SYN that was sent again may cross its refusal, and would count as another denial. */
static bool was_reset(const struct stack *stack, const struct tuple *tuple)
{
	for (size_t i = 0; i < MIN(stack->reset_count, STACK_REMEMBERED_RESETS); i++)
		if (!memcmp(&stack->last_resets[i], tuple, sizeof(*tuple)))
			return true;
	return false;
}

static void take_segment(struct stack *stack, struct frame *frame, struct buffers *payload)
{
	struct connection *connection = find(stack, frame->tuple);
	bool is_opening = (frame->segment.flags & (TH_SYN | TH_ACK | TH_RST)) == TH_SYN;

	frame->tuple.sequence = frame->segment.sequence;
	if (is_opening && connection &&
	    (connection->flow.is_inbound ||
	     connection->flow.tuple.sequence != frame->tuple.sequence)) {
		abandon(connection);
		connection = NULL;
	}
	if (connection) {
		if (!flow_hear(&connection->flow, &frame->segment, payload))
			flow_refuse(stack->cable, frame);
		settle(connection);
	} else if (is_opening && !was_reset(stack, &frame->tuple) &&
		   add(stack, frame->tuple, &frame->segment)) {
		send_notes_with(stack, WIRE_SYN, frame->tuple);
	} else {
		flow_refuse(stack->cable, frame);
	}
}

static void collect(const void *node, VISIT visit, void *list)
{
	if (visit == postorder || visit == leaf)
		byte_queue_append(list, node, sizeof(struct connection *));
}

/* The visit may free the connection. */
static void visit_all(struct stack *stack, void (*visit)(struct connection *connection))
{
	struct byte_queue list = {0};

	twalk_r(stack->by_ports, collect, &list);
	for (size_t i = 0; i < list.length / sizeof(struct connection *); i++)
		visit(((struct connection **)list.storage)[i]);
	byte_queue_clear(&list);
}

static void show_window(struct connection *connection)
{
	connection->flow.owes_ack |= connection->flow.phase == FLOW_OPEN;
	settle(connection);
}

static void take_datagram(struct stack *stack, const struct frame *frame, struct buffers *payload)
{
	static uint8_t bytes[ALCOVE_NET_MTU];
	bool is_datagram = frame->kind == FRAME_DATAGRAM;

	if (is_datagram && frame->tuple.remote_address == ALCOVE_NET_GATEWAY &&
	    frame->tuple.remote_port == ALCOVE_NET_ENDING_PORT) {
		stack->pool.is_ending = true;
		visit_all(stack, show_window);
		return;
	}
	buffers_read(payload, bytes, frame->payload_length);
	tell(stack, is_datagram ? WIRE_DATAGRAM : WIRE_ECHO, frame->tuple, bytes,
	     frame->payload_length);
}

/* The zone can change them at any time, so only this copy is parsed. */
static void copy_headers(const struct buffers *frame, uint8_t *headers)
{
	size_t left = FRAME_MAX_HEADER_BYTES;

	for (int i = 0; i < frame->count && left; i++) {
		size_t step = MIN(left, frame->parts[i].iov_len);

		headers = mempcpy(headers, frame->parts[i].iov_base, step);
		left -= step;
	}
}

bool stack_takes_frames(const struct stack *stack)
{
	return stack->broker.fd >= 0 && !stack->broker.outbox.length;
}

void stack_take_frame(struct stack *stack, struct buffers *bytes)
{
	uint8_t headers[FRAME_MAX_HEADER_BYTES];

	copy_headers(bytes, headers);

	struct frame frame = frame_classify(headers, bytes->bytes);

	buffers_skip(bytes, frame.payload_offset);
	buffers_limit(bytes, frame.payload_length);
	if (frame.kind == FRAME_SEGMENT)
		take_segment(stack, &frame, bytes);
	else if (frame.kind == FRAME_DATAGRAM || frame.kind == FRAME_ECHO)
		take_datagram(stack, &frame, bytes);
	else if (frame.kind == FRAME_ARP)
		stack->owes_arp = true;
	else if (frame.kind == FRAME_MALFORMED)
		tell(stack, WIRE_MALFORMED, (struct tuple){0}, NULL, 0);
}

static void take_socket(struct connection *connection, struct wire_message *message)
{
	struct flow *flow = &connection->flow;
	bool is_first = flow->phase == FLOW_DIALLING && message->header.kind != WIRE_HAND_OVER;

	if (message->fds[0] < 0) {
		flow_break(flow);
	} else if (is_first) {
		flow_attach(flow, take_fd(&message->fds[0]), take_fd(&message->fds[1]));
		if (flow->is_inbound)
			begin_call(connection);
	} else if (flow->mate_fd >= 0) {
		/* First, so that the broker never takes an emptied pair for all that was sent. */
		note(connection->stack, flow->tuple, NEWS_TAKEN_OVER);
		send_notes(connection->stack);
		watch_clear(flow->fd);
		connection->watched_events = 0;
		flow_change_socket(flow, take_fd(&message->fds[0]));
	}
}

static void take_stream_order(struct stack *stack, struct wire_message *message)
{
	struct tuple tuple = message->header.tuple;
	bool owes_receipt = message->header.kind == WIRE_INBOUND_WITH_RECEIPT;
	bool is_inbound = message->header.kind == WIRE_INBOUND || owes_receipt;
	struct connection *connection = is_inbound ? add(stack, tuple, NULL) : find(stack, tuple);

	if (!connection || connection->flow.tuple.sequence != tuple.sequence ||
	    connection->flow.phase == FLOW_OVER) {
		/* The zone may have given up before the broker had a stream to forget. */
		if (is_inbound || message->header.kind == WIRE_ACCEPT)
			note(stack, tuple, NEWS_RESET);
		return;
	}
	connection->flow.owes_receipt |= owes_receipt;
	if (message->header.kind == WIRE_RESET) {
		stack->last_resets[stack->reset_count++ % STACK_REMEMBERED_RESETS] = tuple;
		flow_break(&connection->flow);
	} else {
		take_socket(connection, message);
	}
	settle(connection);
}

static void take_order(struct stack *stack, struct wire_message *message)
{
	static uint8_t frame[ALCOVE_NET_MAX_FRAME_BYTES];
	struct tuple tuple = message->header.tuple;
	size_t length = 0;

	if (message->header.kind == WIRE_DATAGRAM)
		length = frame_write_datagram(frame, tuple, message->payload, message->length);
	else if (message->header.kind == WIRE_ECHO)
		length = frame_write_echo(frame, tuple, message->payload, message->length);
	else if (message->header.kind == WIRE_UNREACHABLE)
		length = frame_write_unreachable(frame, tuple);
	else if (message->header.kind == WIRE_PROHIBITED)
		length = frame_write_prohibited(frame, tuple);
	else if ((message->header.kind >= WIRE_ACCEPT && message->header.kind <= WIRE_RESET) ||
		 message->header.kind == WIRE_INBOUND_WITH_RECEIPT)
		take_stream_order(stack, message);
	if (length && !say(stack, frame, length))
		byte_queue_append(&stack->held, frame, length);
	wire_close_fds(message);
}

static void serve_link(void *owner, uint32_t events)
{
	static struct wire_message message;
	struct stack *stack = owner;
	bool is_readable = (events & EPOLLIN) && !stack->lacks_room;
	int received = is_readable ? wire_receive(&stack->broker, &message) : 0;

	if (received > 0)
		take_order(stack, &message);
	/* A hang-up may be that of an earlier link with this number. */
	if (received < 0 || ((events & EPOLLHUP) && !is_readable &&
			     recv(stack->broker.fd, NULL, 0, MSG_PEEK | MSG_DONTWAIT) >= 0)) {
		stack_connect(stack, -1);
	} else if (events & EPOLLOUT) {
		wire_flush(&stack->broker);
		stack->wants_turn = false;
		stack->cable->resume(stack->cable);
	}
	stack_finish_turn(stack);
}

/* A SYN that waits is only forgotten, so that the zone's next try goes to the next broker. */
static void cut_off(struct connection *connection)
{
	bool is_answered = connection->flow.phase != FLOW_DIALLING;

	flow_abandon(&connection->flow);
	connection->flow.owes_reset = is_answered;
	connection->flow.news = 0;
	settle(connection);
}

void stack_connect(struct stack *stack, int link)
{
	watch_close(&stack->broker.fd);
	visit_all(stack, cut_off);
	byte_queue_clear(&stack->broker.outbox);
	byte_queue_clear(&stack->notes);
	stack->noted_news = 0;
	stack->broker.fd = link;
	if (link >= 0)
		fcntl(link, F_SETFL, O_NONBLOCK);
}

/* The broker counts the others as cut, when the link closes. */
static void leave_if_closed(struct connection *connection)
{
	if (connection->flow.out.has_fin)
		abandon(connection);
}

void stack_leave(struct stack *stack)
{
	visit_all(stack, leave_if_closed);
	send_notes(stack);
	while (stack->broker.outbox.length &&
	       watch_await(stack->broker.fd, EPOLLOUT, LAST_WORDS_MS))
		wire_flush(&stack->broker);
	stack_connect(stack, -1);
	visit_all(stack, abandon);
	watch_close(&stack->timer);
	byte_queue_clear(&stack->held);
}

void stack_init(struct stack *stack, struct cable *cable)
{
	*stack = (struct stack){.cable = cable, .broker.fd = -1, .timer = -1};
	TAILQ_INIT(&stack->speaking);
	TAILQ_INIT(&stack->ticking);
	TAILQ_INIT(&stack->ringing);
	TAILQ_INIT(&stack->queued);
}
