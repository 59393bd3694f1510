/* Follows "gRPC over HTTP2". */
#include "init/identity/grpc.h"

#include <arpa/inet.h>
#include <nghttp2/nghttp2.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <sys/socket.h>

#include "base/array.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/watch.h"

/* Init's memory is outside the workload's limit, so all that a client can pile up is bounded. */
#define MAX_CONNECTIONS 64
#define MAX_CALLS 256
#define MAX_CALLS_PER_CONNECTION 32
#define MAX_REQUEST_BYTES 16384
#define MAX_UNREAD_BYTES 16384

struct __attribute__((packed)) prefix {
	uint8_t is_compressed;
	uint32_t length; /* big-endian */
};

struct connection {
	int fd;
	nghttp2_session *session;
};

enum phase {
	PHASE_RECEIVING,
	PHASE_SERVING,
	PHASE_FINISHED,
};

struct grpc_call {
	LIST_ENTRY(grpc_call) link;
	struct connection *connection;
	int32_t stream;
	enum phase phase;
	const struct grpc_method *method;
	bool has_required_header;
	struct byte_queue request, unsent, last_message;
	char status[4];
	char status_text[200];
};

static const struct grpc_service *offered;
static int listening = -1;
static unsigned int connection_count, call_count;
static LIST_HEAD(, grpc_call) calls;

static void pump(void *owner, uint32_t events);
static void accept_client(void *owner, uint32_t events);

static nghttp2_nv header(const char *name, const char *value)
{
	return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value),
			    NGHTTP2_NV_FLAG_NONE};
}

/* Only pump() sends, so that no call is freed under its caller. */
static void schedule_output(const struct grpc_call *call)
{
	nghttp2_session_resume_data(call->connection->session, call->stream);
	watch_set(call->connection->fd, EPOLLIN | EPOLLOUT, pump, call->connection);
}

void grpc_fail(struct grpc_call *call, enum grpc_status status, const char *text)
{
	call->phase = PHASE_FINISHED;
	(void)snprintf(call->status, sizeof(call->status), "%u", (uint8_t)status);
	(void)snprintf(call->status_text, sizeof(call->status_text), "%s", text);
	/* These would need percent-encoding. */
	for (char *letter = call->status_text; *letter; letter++)
		if (*letter < ' ' || *letter > '~' || *letter == '%')
			*letter = '?';
	schedule_output(call);
}

void grpc_reply(struct grpc_call *call, const struct byte_queue *message)
{
	struct prefix prefix = {.length = htonl((uint32_t)message->length)};
	struct byte_queue *last = &call->last_message;

	if (last->length && last->length == message->length &&
	    !memcmp(byte_queue_front(last), byte_queue_front(message), last->length))
		return;
	if (call->unsent.length > MAX_UNREAD_BYTES) {
		grpc_fail(call, GRPC_RESOURCE_EXHAUSTED, "the client has stopped reading");
		return;
	}
	byte_queue_append(&call->unsent, &prefix, sizeof(prefix));
	byte_queue_append(&call->unsent, byte_queue_front(message), message->length);
	if (!call->method->is_stream) {
		grpc_fail(call, GRPC_OK, "");
		return;
	}
	byte_queue_clear(last);
	byte_queue_append(last, byte_queue_front(message), message->length);
	schedule_output(call);
}

void grpc_refresh_streams(void)
{
	struct grpc_call *call;

	LIST_FOREACH(call, &calls, link)
		if (call->phase == PHASE_SERVING && call->method->is_stream)
			call->method->serve(call, &call->request);
}

static ssize_t supply_body(nghttp2_session *session, int32_t stream, uint8_t *buffer, size_t room,
			   uint32_t *flags, nghttp2_data_source *source, void *owner)
{
	struct grpc_call *call = source->ptr;
	size_t length = MIN(room, call->unsent.length);
	nghttp2_nv trailers[] = {header("grpc-status", call->status),
				 header("grpc-message", call->status_text)};

	(void)owner;
	if (length) {
		memcpy(buffer, byte_queue_front(&call->unsent), length);
		byte_queue_drop(&call->unsent, length);
	}
	if (call->unsent.length || call->phase != PHASE_FINISHED)
		return length ? (ssize_t)length : NGHTTP2_ERR_DEFERRED;
	*flags |= NGHTTP2_DATA_FLAG_EOF | NGHTTP2_DATA_FLAG_NO_END_STREAM;
	if (nghttp2_submit_trailer(session, stream, trailers, *call->status_text ? 2 : 1))
		return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
	return (ssize_t)length;
}

/* Leaves the bare message in the queue. */
static bool unwrap(struct byte_queue *request)
{
	struct prefix prefix;

	if (request->length < sizeof(prefix))
		return false;
	memcpy(&prefix, byte_queue_front(request), sizeof(prefix));
	byte_queue_drop(request, sizeof(prefix));
	return !prefix.is_compressed && ntohl(prefix.length) == request->length;
}

static void dispatch(struct grpc_call *call)
{
	scoped_memory char *lack =
		memory_printf("the metadata lacks %s: true", offered->required_header);

	call->phase = PHASE_SERVING;
	if (!call->has_required_header)
		grpc_fail(call, GRPC_INVALID_ARGUMENT, lack);
	else if (!call->method)
		grpc_fail(call, GRPC_UNIMPLEMENTED, "there is no such method");
	else if (call->request.length > MAX_REQUEST_BYTES)
		grpc_fail(call, GRPC_RESOURCE_EXHAUSTED, "the request is too long");
	else if (!unwrap(&call->request))
		grpc_fail(call, GRPC_INVALID_ARGUMENT,
			  "the request is not one uncompressed message");
	else
		call->method->serve(call, &call->request);
}

static int begin_call(nghttp2_session *session, const nghttp2_frame *frame, void *owner)
{
	if (frame->hd.type != NGHTTP2_HEADERS || frame->headers.cat != NGHTTP2_HCAT_REQUEST)
		return 0;
	if (call_count == MAX_CALLS)
		return nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, frame->hd.stream_id,
						 NGHTTP2_REFUSED_STREAM);

	struct grpc_call *call = memory_zeroed(sizeof(*call));

	call->connection = owner;
	call->stream = frame->hd.stream_id;
	LIST_INSERT_HEAD(&calls, call, link);
	call_count++;
	return nghttp2_session_set_stream_user_data(session, call->stream, call);
}

static struct grpc_call *find_receiving(nghttp2_session *session, int32_t stream)
{
	struct grpc_call *call = nghttp2_session_get_stream_user_data(session, stream);

	return call && call->phase == PHASE_RECEIVING ? call : NULL;
}

static bool is_text(const uint8_t *bytes, size_t length, const char *text)
{
	return length == strlen(text) && !memcmp(bytes, text, length);
}

static int take_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
		       size_t name_length, const uint8_t *value, size_t length, uint8_t flags,
		       void *owner)
{
	struct grpc_call *call = find_receiving(session, frame->hd.stream_id);

	(void)flags;
	(void)owner;
	if (call && is_text(name, name_length, offered->required_header))
		call->has_required_header = is_text(value, length, "true");
	if (call && is_text(name, name_length, ":path"))
		for (const struct grpc_method *method = offered->methods; method->path; method++)
			if (is_text(value, length, method->path))
				call->method = method;
	return 0;
}

static int take_data(nghttp2_session *session, uint8_t flags, int32_t stream, const uint8_t *bytes,
		     size_t length, void *owner)
{
	struct grpc_call *call = find_receiving(session, stream);

	(void)flags;
	(void)owner;
	if (call)
		byte_queue_append(&call->request, bytes,
				  MIN(length, MAX_REQUEST_BYTES + 1 - call->request.length));
	return 0;
}

/* An unknown method is refused at once, since its client may never end its half of the stream. */
static int take_frame(nghttp2_session *session, const nghttp2_frame *frame, void *owner)
{
	struct grpc_call *call = find_receiving(session, frame->hd.stream_id);
	nghttp2_nv headers[] = {header(":status", "200"),
				header("content-type", "application/grpc")};

	(void)owner;
	if (!call || (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA) ||
	    (call->method && !(frame->hd.flags & NGHTTP2_FLAG_END_STREAM)))
		return 0;
	dispatch(call);
	return nghttp2_submit_response(session, call->stream, headers, ARRAY_LENGTH(headers),
				       &(nghttp2_data_provider){{.ptr = call}, supply_body});
}

static void free_call(struct grpc_call *call)
{
	offered->forget(call);
	byte_queue_clear(&call->request);
	byte_queue_clear(&call->unsent);
	byte_queue_clear(&call->last_message);
	LIST_REMOVE(call, link);
	call_count--;
	free(call);
}

static int end_call(nghttp2_session *session, int32_t stream, uint32_t code, void *owner)
{
	struct grpc_call *call = nghttp2_session_get_stream_user_data(session, stream);

	(void)code;
	(void)owner;
	nghttp2_session_set_stream_user_data(session, stream, NULL);
	if (call)
		free_call(call);
	return 0;
}

static ssize_t send_bytes(nghttp2_session *session, const uint8_t *bytes, size_t length, int flags,
			  void *owner)
{
	const struct connection *connection = owner;
	ssize_t sent = send(connection->fd, bytes, length, MSG_NOSIGNAL);

	(void)session;
	(void)flags;
	if (sent >= 0)
		return sent;
	return errno == EAGAIN ? NGHTTP2_ERR_WOULDBLOCK : NGHTTP2_ERR_CALLBACK_FAILURE;
}

static void hang_up(struct connection *connection)
{
	struct grpc_call *next;

	nghttp2_session_del(connection->session);
	for (struct grpc_call *call = LIST_FIRST(&calls); call; call = next) {
		next = LIST_NEXT(call, link);
		if (call->connection == connection)
			free_call(call);
	}
	watch_close(&connection->fd);
	free(connection);
	if (connection_count-- == MAX_CONNECTIONS)
		watch_set(listening, EPOLLIN, accept_client, NULL);
}

static void pump(void *owner, uint32_t events)
{
	struct connection *connection = owner;
	nghttp2_session *session = connection->session;
	uint8_t bytes[4096];
	ssize_t got = read(connection->fd, bytes, sizeof(bytes));

	(void)events;
	if (got == 0 || (got < 0 && errno != EAGAIN) ||
	    (got > 0 && nghttp2_session_mem_recv(session, bytes, (size_t)got) < 0) ||
	    nghttp2_session_send(session) ||
	    !(nghttp2_session_want_read(session) || nghttp2_session_want_write(session)))
		hang_up(connection);
	else
		watch_set(connection->fd,
			  nghttp2_session_want_write(session) ? EPOLLIN | EPOLLOUT : EPOLLIN, pump,
			  connection);
}

static bool open_session(struct connection *connection)
{
	nghttp2_settings_entry limit = {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS,
					MAX_CALLS_PER_CONNECTION};
	nghttp2_session_callbacks *callbacks = NULL;
	nghttp2_option *options = NULL;
	bool is_open = false;

	if (!nghttp2_session_callbacks_new(&callbacks) && !nghttp2_option_new(&options)) {
		nghttp2_session_callbacks_set_send_callback(callbacks, send_bytes);
		nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, begin_call);
		nghttp2_session_callbacks_set_on_header_callback(callbacks, take_header);
		nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, take_data);
		nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, take_frame);
		nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, end_call);
		/* A client may give the socket's path as the authority, which HTTP forbids. */
		nghttp2_option_set_no_http_messaging(options, true);
		nghttp2_option_set_no_closed_streams(options, true);
		is_open =
			!nghttp2_session_server_new2(&connection->session, callbacks, connection,
						     options) &&
			!nghttp2_submit_settings(connection->session, NGHTTP2_FLAG_NONE, &limit, 1);
	}
	nghttp2_option_del(options);
	nghttp2_session_callbacks_del(callbacks);
	return is_open;
}

static void accept_client(void *owner, uint32_t events)
{
	int fd = accept4(listening, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

	(void)owner;
	if (fd < 0)
		return;

	struct connection *connection = memory_zeroed(sizeof(*connection));

	connection->fd = fd;
	/* The rest wait in the listener's backlog. */
	if (++connection_count == MAX_CONNECTIONS)
		watch_clear(listening);
	if (open_session(connection))
		pump(connection, events);
	else
		hang_up(connection);
}

void grpc_start(int listener, const struct grpc_service *service)
{
	offered = service;
	listening = listener;
	watch_set(listener, EPOLLIN, accept_client, NULL);
}
