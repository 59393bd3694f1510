/* HTTP/1.1 on both sides (RFC 9112), with one exchange at a time, and websockets. */
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "gateway/interceptor/exchange.h"
#include "gateway/interceptor/http1_message.h"
#include "protocol/http_status.h"

#define CONTINUE "HTTP/1.1 100 Continue\r\n\r\n"

struct http1 {
	struct lane *zone, *remote;
	struct exchange exchange;
	struct http1_reader request, reply;
	struct {
		bool is_sent; /* the request's head */
		bool has_sent_body;
		bool wants_websocket, is_websocket;
		bool has_sent_head, is_chunked, has_sent_end; /* of the answer */
		bool is_last;
	} now;
};

static void begin_exchange(struct http1 *http, struct session *session)
{
	exchange_begin(&http->exchange, session);
	http1_reader_reset(&http->request, NULL);
	http1_reader_reset(&http->reply, &http->exchange.answer);
	memset(&http->now, 0, sizeof(http->now));
}

static bool is_refused(const struct http1 *http)
{
	return http->exchange.answer.kind == ANSWER_REFUSAL;
}

static bool names_websocket(const struct fields *head)
{
	return fields_count(head, "upgrade") == 1 &&
	       !strcasecmp(fields_get(head, "upgrade"), "websocket");
}

/* No other upgrade is offered, since the requests inside it would escape the rules. */
static void admit_request(struct http1 *http)
{
	struct http1_reader *request = &http->request;
	struct fields *head = &request->head;
	bool has_body =
		request->is_chunked || strtoull(fields_get(head, "content-length") ?: "", NULL, 10);

	if (!exchange_admit(&http->exchange, head, has_body))
		return;
	http->now.is_last = !request->keeps_alive || request->is_version_1_0;
	http->now.wants_websocket = request->is_upgrade && names_websocket(head);
	if (http->now.wants_websocket || http->now.is_last)
		fields_set(head, "Connection", http->now.wants_websocket ? "Upgrade" : "close");
	if (!http->now.wants_websocket)
		fields_remove(head, "upgrade");
	if (strcasecmp(fields_get(head, "te") ?: "", "trailers") != 0)
		fields_remove(head, "te");
	if (request->is_chunked)
		fields_set(head, "Transfer-Encoding", "chunked");
	/* The server cannot ask for a body that its head waits for. */
	if (http->exchange.awaits_body && !request->is_version_1_0 &&
	    !strcasecmp(fields_get(head, "expect") ?: "", "100-continue")) {
		fields_remove(head, "expect");
		byte_queue_append(&http->zone->out, CONTINUE, strlen(CONTINUE));
	}
}

static void send_request_head(struct http1 *http)
{
	struct http1_reader *request = &http->request;

	if (http->exchange.awaits_body &&
	    (!exchange_hold(&http->exchange, request->body.length) || !request->is_complete))
		return;
	if (!exchange_seal(&http->exchange, &request->head, &request->body))
		return;
	http->now.is_sent = true;
	http1_write_head(&request->head, &http->remote->out);
	fields_clear(&request->head);
}

/* In pieces, so that a body that was held stays where it is counted. */
static void send_request_body(struct http1 *http)
{
	struct http1_reader *request = &http->request;
	struct byte_queue piece = {0};

	if (request->body.length > LANE_BYTES) {
		byte_queue_append(&piece, byte_queue_front(&request->body), LANE_BYTES);
		byte_queue_drop(&request->body, LANE_BYTES);
	}
	http1_write_body(piece.length ? &piece : &request->body, request->is_chunked,
			 &http->remote->out);
	http->now.has_sent_body = request->is_complete && !request->body.length;
	if (http->now.has_sent_body && request->is_chunked) {
		exchange_vet_trailers(&http->exchange, &request->trailers);
		http1_write_last_chunk(&request->trailers, &http->remote->out);
	}
}

/* These return whether anything changed. */
static bool carry_request(struct http1 *http)
{
	struct http1_reader *request = &http->request;

	if (!lane_has_room(http->remote) || is_refused(http))
		return false;
	if (http->now.is_sent && request->body.length) {
		send_request_body(http);
		return true;
	}
	if (!http->zone->in.length || (request->is_complete && !http->now.is_websocket))
		return false;
	if (request->is_complete) {
		http1_write_body(&http->zone->in, false, &http->remote->out);
		return true;
	}
	enum http1_event event = http1_read(request, &http->zone->in);

	if (event == HTTP1_MALFORMED) {
		exchange_reject(&http->exchange, "the request is not well-formed HTTP/1.1");
		http->zone->is_closing = http->now.has_sent_head;
		return true;
	}
	if (event == HTTP1_HEAD)
		admit_request(http);
	if (request->has_head && !http->now.is_sent && !is_refused(http))
		send_request_head(http);
	if (http->now.is_sent)
		send_request_body(http);
	else if (is_refused(http))
		byte_queue_clear(&request->body);
	return true;
}

static void give_up_on_server(struct http1 *http)
{
	answer_refuse(&http->exchange.answer, HTTP_STATUS_BAD_GATEWAY,
		      "the server's answer is not well-formed HTTP/1.1");
	http->zone->is_closing = http->now.has_sent_head;
}

static void take_reply_head(struct http1 *http)
{
	struct fields *head = &http->reply.head;
	unsigned int status = answer_status(head);

	if (status == HTTP_STATUS_SWITCHING_PROTOCOLS) {
		if (!http->now.wants_websocket || !names_websocket(head)) {
			give_up_on_server(http);
			return;
		}
		fields_set(head, "Connection", "Upgrade");
		answer_begin(&http->exchange.answer, head);
	} else if (status >= HTTP_STATUS_OK) {
		http->now.is_last |= !http->reply.keeps_alive;
		answer_begin(&http->exchange.answer, head);
	} else if (!http->request.is_version_1_0) {
		answer_clean_fields(&http->exchange.answer, head);
		http1_write_head(head, &http->zone->out);
	}
}

static void take_reply_end(struct http1 *http)
{
	struct answer *answer = &http->exchange.answer;

	if (answer->kind == ANSWER_AWAITED)
		http1_reader_reset(&http->reply, answer);
	else if (answer_status(&answer->head) == HTTP_STATUS_SWITCHING_PROTOCOLS)
		http->now.is_websocket = true;
	else
		answer_end(answer, &http->reply.trailers);
}

static void feed_answer(struct http1 *http, struct byte_queue *bytes)
{
	if (bytes->length &&
	    !answer_feed(&http->exchange.answer, byte_queue_front(bytes), bytes->length))
		give_up_on_server(http);
	byte_queue_clear(bytes);
}

static bool take_reply(struct http1 *http)
{
	struct lane *remote = http->remote;
	bool ends_with_connection = lane_is_drained(remote) && !remote->is_cut &&
				    http->reply.has_head && !http->reply.is_complete;

	if (!http->now.is_sent || http->exchange.answer.is_complete || !lane_has_room(http->zone) ||
	    (!remote->in.length && !ends_with_connection))
		return false;
	if (http->now.is_websocket) {
		feed_answer(http, &remote->in);
		return true;
	}
	enum http1_event event = http1_read(&http->reply, &remote->in);

	feed_answer(http, &http->reply.body);
	if (event == HTTP1_HEAD)
		take_reply_head(http);
	else if (event == HTTP1_END)
		take_reply_end(http);
	else if (event == HTTP1_MALFORMED || ends_with_connection)
		give_up_on_server(http);
	return true;
}

static void send_answer_head(struct http1 *http)
{
	struct answer *answer = &http->exchange.answer;
	unsigned int status = answer_status(&answer->head);

	http->now.has_sent_head = true;
	http->now.is_last |= is_refused(http);
	http->now.is_chunked = answer_has_body(answer, status) && !http->request.is_version_1_0 &&
			       !fields_get(&answer->head, "content-length");
	if (http->now.is_chunked)
		fields_set(&answer->head, "Transfer-Encoding", "chunked");
	if (http->now.is_last && status != HTTP_STATUS_SWITCHING_PROTOCOLS)
		fields_set(&answer->head, "Connection", "close");
	http1_write_head(&answer->head, &http->zone->out);
}

static void send_answer(struct http1 *http)
{
	struct answer *answer = &http->exchange.answer;

	if (!answer->has_head || http->now.has_sent_end || http->zone->is_closing)
		return;
	if (!http->now.has_sent_head)
		send_answer_head(http);
	http1_write_body(&answer->body, http->now.is_chunked, &http->zone->out);
	if (answer->is_complete && http->now.is_chunked)
		http1_write_last_chunk(&answer->trailers, &http->zone->out);
	http->now.has_sent_end = answer->is_complete;
	http->zone->is_closing = answer->is_complete && http->now.is_last;
}

static bool go_on_to_next_exchange(struct http1 *http)
{
	struct session *session = http->exchange.session;

	if (!http->now.has_sent_end || !http->now.has_sent_body || http->zone->is_closing)
		return false;
	exchange_end(&http->exchange);
	begin_exchange(http, session);
	return true;
}

/* A server that ends, or speaks unasked, is passed on as an end, which a client knows to retry. */
static bool has_lost_server(const struct http1 *http)
{
	if (!http->now.is_sent || http->now.has_sent_end)
		return http->remote->has_ended || http->remote->in.length;
	return lane_is_drained(http->remote) && lane_has_room(http->zone);
}

static void step(void *state)
{
	struct http1 *http = state;

	for (bool has_changed = true; has_changed && !http->zone->is_closing;) {
		if (!http->now.is_sent && has_lost_server(http))
			break;
		has_changed = carry_request(http);
		has_changed |= take_reply(http);
		send_answer(http);
		has_changed |= go_on_to_next_exchange(http);
	}
	http->remote->is_closing =
		lane_is_drained(http->zone) && !(http->now.is_sent && http->request.body.length);
	if (has_lost_server(http) || (lane_is_drained(http->zone) && !http->now.is_sent))
		http->zone->is_closing = true;
}

static void *begin(struct session *session)
{
	struct http1 *http = memory_zeroed(sizeof(*http));

	http->zone = &session->zone;
	http->remote = &session->remote;
	begin_exchange(http, session);
	return http;
}

static void end(void *state)
{
	struct http1 *http = state;

	exchange_end(&http->exchange);
	http1_reader_clear(&http->request);
	http1_reader_clear(&http->reply);
	free(http);
}

const struct http_version http1_version = {begin, step, end};
