/* HTTP/2 on both sides (RFC 9113). Each of the zone's streams is paired with one to the server. */
#include <nghttp2/nghttp2.h>
#include <string.h>
#include <sys/param.h>

#include "base/array.h"
#include "base/memory.h"
#include "base/scope.h"
#include "gateway/broker/broker.h"
#include "gateway/interceptor/exchange.h"
#include "protocol/http_status.h"

#define MAX_STREAMS 100
/* More, since a stream that the zone has closed can linger at the server. */
#define MAX_PAIRS (2 * MAX_STREAMS)
#define STREAM_WINDOW_BYTES (1 << 20)
#define CONNECTION_WINDOW_BYTES (4 << 20)
#define MAX_WAITING_FRAMES 1000

enum side {
	ZONE,
	REMOTE,
	SIDES
};

struct half {
	int32_t id;		/* 0 while there is no such stream */
	struct fields incoming; /* the block that is being received */
	size_t owed_bytes;	/* received, and not yet given back to the peer's window */
};

struct pair {
	struct exchange exchange; /* first, so that the session's list is one of pairs */
	struct half halves[SIDES];
	struct fields head; /* of the request, until it is sent */
	struct byte_queue upload;
	struct fields upload_trailers;
	bool is_upload_complete, has_sent_head, is_reset;
};

struct http2 {
	struct session *session;
	nghttp2_session *peers[SIDES]; /* the server's is NULL once it has gone */
	size_t pair_count;
};

static enum side side_of(const struct http2 *http, const nghttp2_session *peer)
{
	return peer == http->peers[ZONE] ? ZONE : REMOTE;
}

static struct pair *first_pair(const struct http2 *http)
{
	return (struct pair *)LIST_FIRST(&http->session->exchanges);
}

static struct pair *next_pair(const struct pair *pair)
{
	return (struct pair *)LIST_NEXT(&pair->exchange, link);
}

/* To be freed. A secret stays out of the compression table, where its size could give it away. */
static nghttp2_nv *list_fields(const struct fields *fields)
{
	nghttp2_nv *list = memory_zeroed((fields->count + 1) * sizeof(*list)), *next = list;

	FIELDS_FOREACH(field, fields)
		*next++ = (nghttp2_nv){(uint8_t *)field->name, (uint8_t *)field->value,
				       strlen(field->name), strlen(field->value),
				       field->is_secret ? NGHTTP2_NV_FLAG_NO_INDEX : 0};
	return list;
}

static void reset(struct http2 *http, struct pair *pair, enum side side, uint32_t code)
{
	pair->is_reset |= side == ZONE;
	if (pair->halves[side].id)
		nghttp2_submit_rst_stream(http->peers[side], 0, pair->halves[side].id, code);
}

static void pay_back(struct http2 *http, struct half *half, enum side side)
{
	if (half->owed_bytes && half->id)
		nghttp2_session_consume(http->peers[side], half->id, half->owed_bytes);
	else if (half->owed_bytes && http->peers[side])
		nghttp2_session_consume_connection(http->peers[side], half->owed_bytes);
	half->owed_bytes = 0;
}

static void free_pair(struct http2 *http, struct pair *pair)
{
	for (enum side side = ZONE; side < SIDES; side++) {
		pay_back(http, &pair->halves[side], side);
		fields_clear(&pair->halves[side].incoming);
	}
	fields_clear(&pair->head);
	byte_queue_clear(&pair->upload);
	fields_clear(&pair->upload_trailers);
	exchange_end(&pair->exchange);
	http->pair_count--;
	free(pair);
}

static ssize_t give_body(nghttp2_session *peer, int32_t id, uint8_t *buffer, size_t room,
			 uint32_t *flags, nghttp2_data_source *source, void *http)
{
	struct pair *pair = source->ptr;
	struct answer *answer = &pair->exchange.answer;
	bool is_to_zone = side_of(http, peer) == ZONE;
	struct byte_queue *body = is_to_zone ? &answer->body : &pair->upload;
	const struct fields *trailers = is_to_zone ? &answer->trailers : &pair->upload_trailers;
	size_t length = MIN(room, body->length);

	if (length) {
		memcpy(buffer, byte_queue_front(body), length);
		byte_queue_drop(body, length);
	}
	if (body->length || !(is_to_zone ? answer->is_complete : pair->is_upload_complete))
		return length ? (ssize_t)length : NGHTTP2_ERR_DEFERRED;
	*flags |= NGHTTP2_DATA_FLAG_EOF;
	if (trailers->count) {
		scoped_memory nghttp2_nv *list = list_fields(trailers);

		*flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
		nghttp2_submit_trailer(peer, id, list, trailers->count);
	}
	return (ssize_t)length;
}

static int begin_fields(nghttp2_session *peer, const nghttp2_frame *frame, void *owner)
{
	struct http2 *http = owner;
	int32_t id = frame->hd.stream_id;

	if (side_of(http, peer) != ZONE || frame->headers.cat != NGHTTP2_HCAT_REQUEST)
		return 0;
	if (http->pair_count == MAX_PAIRS)
		return nghttp2_submit_rst_stream(peer, 0, id, NGHTTP2_REFUSED_STREAM);

	struct pair *pair = memory_zeroed(sizeof(*pair));

	exchange_begin(&pair->exchange, http->session);
	pair->halves[ZONE].id = id;
	http->pair_count++;
	return nghttp2_session_set_stream_user_data(peer, id, pair);
}

static int take_field(nghttp2_session *peer, const nghttp2_frame *frame, const uint8_t *name,
		      size_t name_length, const uint8_t *value, size_t value_length, uint8_t flags,
		      void *http)
{
	struct pair *pair = nghttp2_session_get_stream_user_data(peer, frame->hd.stream_id);

	(void)flags;
	if (!pair || fields_receive(&pair->halves[side_of(http, peer)].incoming, (const char *)name,
				    name_length, (const char *)value, value_length))
		return 0;
	return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
}

static int take_data(nghttp2_session *peer, uint8_t flags, int32_t id, const uint8_t *bytes,
		     size_t length, void *http)
{
	struct pair *pair = nghttp2_session_get_stream_user_data(peer, id);
	enum side side = side_of(http, peer);

	(void)flags;
	if (!pair)
		return nghttp2_session_consume(peer, id, length);
	pair->halves[side].owed_bytes += length;
	if (side == ZONE && (pair->halves[REMOTE].id || pair->exchange.awaits_body))
		byte_queue_append(&pair->upload, bytes, length);
	if (pair->exchange.awaits_body && !exchange_hold(&pair->exchange, pair->upload.length))
		byte_queue_clear(&pair->upload);
	if (side == REMOTE && !pair->is_reset &&
	    !answer_feed(&pair->exchange.answer, (const char *)bytes, length))
		reset(http, pair, ZONE, NGHTTP2_INTERNAL_ERROR);
	return 0;
}

static bool can_send(struct http2 *http, struct pair *pair)
{
	if (http->peers[REMOTE] && nghttp2_session_check_request_allowed(http->peers[REMOTE]))
		return true;
	reset(http, pair, ZONE, NGHTTP2_REFUSED_STREAM);
	return false;
}

static void send_request(struct http2 *http, struct pair *pair, bool has_body)
{
	nghttp2_data_provider body = {.source.ptr = pair, .read_callback = give_body};

	if (exchange_seal(&pair->exchange, &pair->head, &pair->upload) && can_send(http, pair)) {
		scoped_memory nghttp2_nv *list = list_fields(&pair->head);
		int32_t id =
			nghttp2_submit_request(http->peers[REMOTE], NULL, list, pair->head.count,
					       has_body ? &body : NULL, pair);

		if (id < 0)
			reset(http, pair, ZONE, NGHTTP2_REFUSED_STREAM);
		else
			pair->halves[REMOTE].id = id;
	}
	fields_clear(&pair->head);
	if (!pair->halves[REMOTE].id)
		byte_queue_clear(&pair->upload);
}

static void admit_request(struct http2 *http, struct pair *pair, bool has_body)
{
	struct fields *head = &pair->halves[ZONE].incoming;

	if (!can_send(http, pair))
		return;
	/* Some servers would pass the secret on in the clear. */
	if (strcmp(fields_get(head, ":scheme") ?: "", "https") != 0) {
		exchange_reject(&pair->exchange, "a request's scheme must be https");
		return;
	}
	if (!exchange_admit(&pair->exchange, head, has_body))
		return;
	fields_move(&pair->head, head);
	if (!pair->exchange.awaits_body)
		send_request(http, pair, has_body);
}

static void hear_zone(struct http2 *http, struct pair *pair, const nghttp2_frame *frame)
{
	struct fields *incoming = &pair->halves[ZONE].incoming;
	bool is_headers = frame->hd.type == NGHTTP2_HEADERS;

	pair->is_upload_complete = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
	if (is_headers && frame->headers.cat == NGHTTP2_HCAT_REQUEST) {
		admit_request(http, pair, !pair->is_upload_complete);
	} else if (is_headers) {
		exchange_vet_trailers(&pair->exchange, incoming);
		fields_move(&pair->upload_trailers, incoming);
	}
	if (pair->exchange.awaits_body && pair->is_upload_complete)
		send_request(http, pair, true);
}

static void hear_server(struct http2 *http, struct pair *pair, const nghttp2_frame *frame)
{
	struct fields *incoming = &pair->halves[REMOTE].incoming;
	struct answer *answer = &pair->exchange.answer;
	unsigned int status = answer_status(incoming);

	if (status >= HTTP_STATUS_OK) {
		answer_begin(answer, incoming);
		if (answer->kind == ANSWER_REFUSAL)
			reset(http, pair, REMOTE, NGHTTP2_CANCEL);
	} else if (status) {
		answer_clean_fields(answer, incoming);

		scoped_memory nghttp2_nv *list = list_fields(incoming);

		nghttp2_submit_headers(http->peers[ZONE], 0, pair->halves[ZONE].id, NULL, list,
				       incoming->count, NULL);
	}
	if (frame->hd.flags & NGHTTP2_FLAG_END_STREAM)
		answer_end(answer, incoming);
}

/* The streams that have begun go on. */
static void say_goodbye(struct http2 *http)
{
	nghttp2_submit_goaway(http->peers[ZONE], 0,
			      nghttp2_session_get_last_proc_stream_id(http->peers[ZONE]),
			      NGHTTP2_NO_ERROR, NULL, 0);
}

static int take_frame(nghttp2_session *peer, const nghttp2_frame *frame, void *http)
{
	struct pair *pair = nghttp2_session_get_stream_user_data(peer, frame->hd.stream_id);
	enum side side = side_of(http, peer);

	if (frame->hd.type == NGHTTP2_GOAWAY && side == REMOTE)
		say_goodbye(http);
	if (!pair || (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA))
		return 0;
	if (!pair->is_reset)
		(side == ZONE ? hear_zone : hear_server)(http, pair, frame);
	fields_clear(&pair->halves[side].incoming);
	return 0;
}

static int count_malformed(nghttp2_session *peer, const nghttp2_frame *frame, int error, void *http)
{
	(void)frame;
	(void)error;
	broker.ledger->malformed += side_of(http, peer) == ZONE;
	return 0;
}

/* An exchange that one side has seen to its end is left to reach the other. */
static void close_half(struct http2 *http, struct pair *pair, enum side side, uint32_t code)
{
	bool is_answered = pair->exchange.answer.is_complete;

	pair->halves[side].id = 0;
	if (side == REMOTE) {
		byte_queue_clear(&pair->upload);
		if (!is_answered)
			reset(http, pair, ZONE, code ?: NGHTTP2_INTERNAL_ERROR);
	} else {
		pair->is_reset = true;
		if (code || !is_answered || !pair->is_upload_complete)
			reset(http, pair, REMOTE, NGHTTP2_CANCEL);
	}
	if (!pair->halves[ZONE].id && !pair->halves[REMOTE].id)
		free_pair(http, pair);
}

static int close_stream(nghttp2_session *peer, int32_t id, uint32_t code, void *http)
{
	struct pair *pair = nghttp2_session_get_stream_user_data(peer, id);

	if (pair) {
		nghttp2_session_set_stream_user_data(peer, id, NULL);
		close_half(http, pair, side_of(http, peer), code);
	}
	return 0;
}

static void send_answer_head(struct http2 *http, struct pair *pair)
{
	struct answer *answer = &pair->exchange.answer;
	scoped_memory nghttp2_nv *list = list_fields(&answer->head);
	nghttp2_data_provider body = {.source.ptr = pair, .read_callback = give_body};
	bool is_all = answer->is_complete && !answer->body.length && !answer->trailers.count;

	pair->has_sent_head = true;
	nghttp2_submit_response(http->peers[ZONE], pair->halves[ZONE].id, list, answer->head.count,
				is_all ? NULL : &body);
}

/* A side's window opens only as the other side takes the bytes. */
static void advance(struct http2 *http, struct pair *pair)
{
	struct answer *answer = &pair->exchange.answer;

	if (answer->has_head && !pair->has_sent_head && !pair->is_reset)
		send_answer_head(http, pair);
	if (!pair->is_reset && (answer->body.length || answer->is_complete))
		nghttp2_session_resume_data(http->peers[ZONE], pair->halves[ZONE].id);
	if (pair->halves[REMOTE].id && (pair->upload.length || pair->is_upload_complete))
		nghttp2_session_resume_data(http->peers[REMOTE], pair->halves[REMOTE].id);
	if (pair->upload.length < LANE_BYTES || pair->exchange.awaits_body)
		pay_back(http, &pair->halves[ZONE], ZONE);
	if (answer->body.length < LANE_BYTES || !answer->has_head)
		pay_back(http, &pair->halves[REMOTE], REMOTE);
}

static void lose_server(struct http2 *http)
{
	nghttp2_session_del(http->peers[REMOTE]);
	http->peers[REMOTE] = NULL;
	http->session->remote.is_closing = true;
	for (struct pair *pair = first_pair(http), *next; pair; pair = next) {
		next = next_pair(pair);
		if (pair->halves[REMOTE].id)
			close_half(http, pair, REMOTE, NGHTTP2_INTERNAL_ERROR);
	}
	say_goodbye(http);
}

static size_t count_waiting_frames(const struct http2 *http)
{
	size_t count = 0;

	for (enum side side = ZONE; side < SIDES; side++)
		if (http->peers[side])
			count += nghttp2_session_get_outbound_queue_size(http->peers[side]);
	return count;
}

/* These return false once the peer is of no more use. */
static bool receive(struct http2 *http, enum side side, struct lane *lane)
{
	if (!lane->in.length || count_waiting_frames(http) > MAX_WAITING_FRAMES)
		return !lane_is_drained(lane);

	ssize_t taken = nghttp2_session_mem_recv(
		http->peers[side], (const uint8_t *)byte_queue_front(&lane->in), lane->in.length);

	byte_queue_clear(&lane->in);
	broker.ledger->malformed += taken < 0 && side == ZONE;
	return taken >= 0 && !lane->has_ended;
}

static bool transmit(nghttp2_session *peer, struct lane *lane)
{
	const uint8_t *bytes;
	ssize_t length = 0;

	while (lane_has_room(lane) && (length = nghttp2_session_mem_send(peer, &bytes)) > 0)
		byte_queue_append(&lane->out, bytes, (size_t)length);
	return length > 0 ||
	       (!length && (nghttp2_session_want_read(peer) || nghttp2_session_want_write(peer)));
}

static bool has_more_to_upload(const struct http2 *http)
{
	for (const struct pair *pair = first_pair(http); pair; pair = next_pair(pair))
		if (pair->upload.length && !pair->exchange.awaits_body)
			return true;
	return http->peers[REMOTE] && nghttp2_session_want_write(http->peers[REMOTE]);
}

static void step(void *state)
{
	struct http2 *http = state;
	struct lane *zone = &http->session->zone, *remote = &http->session->remote;

	if (http->peers[REMOTE] && !receive(http, REMOTE, remote))
		lose_server(http);

	bool has_zone = receive(http, ZONE, zone);

	for (struct pair *pair = first_pair(http); pair; pair = next_pair(pair))
		advance(http, pair);
	if (http->peers[REMOTE] && !transmit(http->peers[REMOTE], remote))
		lose_server(http);
	/* What the zone sent before it hung up may still wait for the server's window. */
	zone->is_closing = !transmit(http->peers[ZONE], zone) ||
			   (!has_zone && !(lane_is_drained(zone) && has_more_to_upload(http)));
}

/* Neither pushes nor CONNECT are offered, so a websocket takes an HTTP/1.1 connection. */
static void greet(nghttp2_session *peer)
{
	static const nghttp2_settings_entry settings[] = {
		{NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, MAX_STREAMS},
		{NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, STREAM_WINDOW_BYTES},
		{NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, FIELDS_MAX_BYTES},
		{NGHTTP2_SETTINGS_ENABLE_PUSH, 0}, /* last, since only a client says it */
	};
	bool is_server = nghttp2_session_check_server_session(peer);

	nghttp2_submit_settings(peer, 0, settings, ARRAY_LENGTH(settings) - is_server);
	nghttp2_session_set_local_window_size(peer, 0, 0, CONNECTION_WINDOW_BYTES);
}

static void *begin(struct session *session)
{
	struct http2 *http = memory_zeroed(sizeof(*http));
	nghttp2_session_callbacks *callbacks;
	nghttp2_option *options;

	if (nghttp2_session_callbacks_new(&callbacks) || nghttp2_option_new(&options))
		abort();
	nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, begin_fields);
	nghttp2_session_callbacks_set_on_header_callback(callbacks, take_field);
	nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, take_data);
	nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, take_frame);
	nghttp2_session_callbacks_set_on_invalid_frame_recv_callback(callbacks, count_malformed);
	nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, close_stream);
	nghttp2_option_set_no_auto_window_update(options, true);
	nghttp2_option_set_no_closed_streams(options, true);
	nghttp2_option_set_max_send_header_block_length(options, 2 * FIELDS_MAX_BYTES);
	if (nghttp2_session_server_new2(&http->peers[ZONE], callbacks, http, options) ||
	    nghttp2_session_client_new2(&http->peers[REMOTE], callbacks, http, options))
		abort();
	nghttp2_session_callbacks_del(callbacks);
	nghttp2_option_del(options);
	http->session = session;
	greet(http->peers[ZONE]);
	greet(http->peers[REMOTE]);
	return http;
}

static void end(void *state)
{
	struct http2 *http = state;

	for (struct pair *pair = first_pair(http), *next; pair; pair = next) {
		next = next_pair(pair);
		free_pair(http, pair);
	}
	nghttp2_session_del(http->peers[ZONE]);
	nghttp2_session_del(http->peers[REMOTE]);
	free(http);
}

const struct http_version http2_version = {begin, step, end};
