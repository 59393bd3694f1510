#include "agent/metrics_server.h"

#include <err.h>
#include <http_parser.h>
#include <poll.h>
#include <stdatomic.h>
#include <string.h>

#include "agent/metrics.h"
#include "agent/metrics_access.h"
#include "agent/reaper.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"

#define PATH "/metrics"
/* Any user of dom0 can connect, so a client gets little and not for long. */
#define MAX_CLIENTS 8
#define PATIENCE_MS 5000
#define MAX_REQUEST_BYTES 8192
#define AUTHORIZATION "Authorization"
#define MAX_AUTHORIZATION_BYTES 1100
#define ACCEPT_RETRY_MS 100

struct question {
	char target[sizeof(PATH "?")];	       /* its start */
	char field[sizeof(AUTHORIZATION "?")]; /* the start of the latest name */
	char authorization[MAX_AUTHORIZATION_BYTES];
	bool is_in_value, is_complete;
};

static int listener;
static atomic_uint client_count;

static bool await(int client, short events, uint64_t deadline_ms)
{
	uint64_t now_ms = clock_monotonic_ms();

	return now_ms < deadline_ms && poll(&(struct pollfd){.fd = client, .events = events}, 1,
					    (int)(deadline_ms - now_ms)) > 0;
}

static void append_what_fits(char *text, size_t capacity, const char *part, size_t length)
{
	size_t room = capacity - 1 - strlen(text);

	strncat(text, part, length < room ? length : room);
}

static int hear_target(http_parser *parser, const char *part, size_t length)
{
	struct question *question = parser->data;

	append_what_fits(question->target, sizeof(question->target), part, length);
	return 0;
}

static int hear_name(http_parser *parser, const char *part, size_t length)
{
	struct question *question = parser->data;

	if (question->is_in_value)
		question->field[0] = '\0';
	question->is_in_value = false;
	append_what_fits(question->field, sizeof(question->field), part, length);
	return 0;
}

static int hear_value(http_parser *parser, const char *part, size_t length)
{
	struct question *question = parser->data;

	question->is_in_value = true;
	if (!strcasecmp(question->field, AUTHORIZATION))
		append_what_fits(question->authorization, sizeof(question->authorization), part,
				 length);
	return 0;
}

static int hear_end_of_head(http_parser *parser)
{
	((struct question *)parser->data)->is_complete = true;
	return 0;
}

static enum http_status read_request(int client, http_parser *parser)
{
	static const http_parser_settings hooks = {.on_url = hear_target,
						   .on_header_field = hear_name,
						   .on_header_value = hear_value,
						   .on_headers_complete = hear_end_of_head};
	const struct question *question = parser->data;
	uint64_t deadline_ms = clock_monotonic_ms() + PATIENCE_MS;
	char bytes[MAX_REQUEST_BYTES];

	for (size_t room = sizeof(bytes); !question->is_complete;) {
		if (!await(client, POLLIN, deadline_ms))
			return HTTP_STATUS_REQUEST_TIMEOUT;

		ssize_t count = recv(client, bytes, room, MSG_DONTWAIT);

		if (count > 0)
			http_parser_execute(parser, &hooks, bytes, (size_t)count);
		if (count <= 0 || HTTP_PARSER_ERRNO(parser) != HPE_OK)
			return HTTP_STATUS_BAD_REQUEST;
		room -= (size_t)count;
	}
	if (strcmp(question->target, PATH) != 0 && strcmp(question->target, PATH "?") != 0)
		return HTTP_STATUS_NOT_FOUND;
	if (parser->method != HTTP_GET && parser->method != HTTP_HEAD)
		return HTTP_STATUS_METHOD_NOT_ALLOWED;
	return metrics_access_admits_token(question->authorization) ||
			       metrics_access_admits_peer(client)
		       ? HTTP_STATUS_OK
		       : HTTP_STATUS_UNAUTHORIZED;
}

static void send_all(int client, const char *text)
{
	for (size_t left = strlen(text);
	     left && await(client, POLLOUT, clock_monotonic_ms() + PATIENCE_MS);) {
		ssize_t count = send(client, text, left, MSG_DONTWAIT | MSG_NOSIGNAL);

		if (count < 0)
			return;
		text += count;
		left -= (size_t)count;
	}
}

static void answer_client(int client)
{
	struct question question = {0};
	http_parser parser = {.data = &question};
	struct error error = {.message = "Alcove serves GET " PATH};

	http_parser_init(&parser, HTTP_REQUEST);

	enum http_status status = read_request(client, &parser);
	scoped_memory char *body = status == HTTP_STATUS_OK ? metrics_render(&error) : NULL;

	if (!body && status == HTTP_STATUS_OK)
		status = HTTP_STATUS_INTERNAL_SERVER_ERROR;
	if (status == HTTP_STATUS_UNAUTHORIZED)
		error_set(
			&error, EACCES,
			"the metrics are for root, the group alcove, and whoever has the token of the setting metrics.token_file");
	if (!body)
		body = memory_printf("%s\n", error.message);

	scoped_memory char *answer =
		memory_printf("HTTP/1.1 %d %s\r\nAllow: GET, HEAD\r\nConnection: close\r\n"
			      "WWW-Authenticate: Bearer realm=\"alcove\"\r\n"
			      "Content-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
			      "Content-Length: %zu\r\n\r\n%s",
			      status, http_status_str(status), strlen(body),
			      parser.method == HTTP_HEAD ? "" : body);

	send_all(client, answer);
}

static void *accept_client(void *unused)
{
	scoped_fd int client = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
	struct error error;

	if (client < 0)
		poll(NULL, 0, ACCEPT_RETRY_MS);
	if (reaper_watch(listener, accept_client, NULL, &error))
		warnx("no more metrics are served: %s", strerror(error.code));
	if (++client_count <= MAX_CLIENTS && client >= 0)
		answer_client(client);
	client_count--;
	return unused;
}

int metrics_server_start(const union endpoint *address, struct error *error)
{
	scoped_fd int fd =
		socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
	if (fd < 0 || bind(fd, &address->any, sizeof(*address)) || listen(fd, SOMAXCONN))
		return error_from_errno(error, "cannot listen");
	listener = take_fd(&fd);
	return reaper_watch(listener, accept_client, NULL, error);
}
