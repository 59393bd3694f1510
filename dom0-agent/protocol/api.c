#include "protocol/api.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/fd_passing.h"
#include "base/memory.h"
#include "base/scope.h"

#define CHUNK_BYTES 65536

static const struct {
	int code;
	const char *name;
} error_names[] = {
	{EINVAL, "invalid"},	  {EMSGSIZE, "too-large"}, {EPROTONOSUPPORT, "version"},
	{EACCES, "denied"},	  {ESRCH, "not-found"},	   {EEXIST, "name-taken"},
	{EBUSY, "wrong-state"},	  {ENOMEM, "host-full"},   {ETIMEDOUT, "timeout"},
	{ENOTSUP, "unsupported"},
};

const char *api_error_name(int code)
{
	for (size_t i = 0; i < ARRAY_LENGTH(error_names); i++)
		if (error_names[i].code == code)
			return error_names[i].name;
	return "failed";
}

int api_error_code(const char *name)
{
	for (size_t i = 0; i < ARRAY_LENGTH(error_names); i++)
		if (!strcmp(error_names[i].name, name))
			return error_names[i].code;
	return EIO;
}

struct api_reader api_reader_open(int socket)
{
	struct api_reader reader = {.socket = socket, .buffer = memory_zeroed(1)};

	for (size_t i = 0; i < API_MAX_FDS; i++)
		reader.fds[i] = -1;
	return reader;
}

void api_reader_close(struct api_reader *reader)
{
	scope_close(&reader->socket);
	for (size_t i = 0; i < API_MAX_FDS; i++)
		scope_close(&reader->fds[i]);
	free(reader->buffer);
}

static size_t measure_to_line_end(int socket, char *scratch)
{
	ssize_t count = TEMP_FAILURE_RETRY(recv(socket, scratch, CHUNK_BYTES, MSG_PEEK));
	const char *end = count > 0 ? memchr(scratch, '\n', (size_t)count) : NULL;

	if (end)
		return (size_t)(end - scratch) + 1;
	return count > 0 ? (size_t)count : 1;
}

/* Returns the number of bytes added to the buffer, which is 0 at the end of the socket. */
static ssize_t receive_more(struct api_reader *reader, int timeout_ms, struct error *error)
{
	struct pollfd wanted = {.fd = reader->socket, .events = POLLIN};
	int fds[API_MAX_FDS];

	if (timeout_ms >= 0 && TEMP_FAILURE_RETRY(poll(&wanted, 1, timeout_ms)) == 0)
		return error_set(error, ETIMEDOUT, "no whole line arrived in time");
	reader->buffer = memory_resize(reader->buffer, reader->length + CHUNK_BYTES + 1);

	char *room = reader->buffer + reader->length;
	size_t bytes = reader->is_exact ? measure_to_line_end(reader->socket, room) : CHUNK_BYTES;
	ssize_t count = fd_passing_receive(reader->socket, room, bytes, fds, API_MAX_FDS);

	if (count < 0)
		return errno == ECONNRESET ? 0 : error_from_errno(error, "cannot read the socket");
	for (size_t i = 0; i < API_MAX_FDS; i++) {
		if (reader->fds[i] < 0)
			reader->fds[i] = take_fd(&fds[i]);
		scope_close(&fds[i]);
	}
	reader->length += (size_t)count;
	return count;
}

static cJSON *take_line(struct api_reader *reader, size_t length, struct error *error)
{
	size_t used = length < reader->length ? length + 1 : length;
	cJSON *value = NULL;

	reader->buffer[length] = '\0';
	if (strlen(reader->buffer) == length)
		value = json_parse(reader->buffer, error);
	else
		error_set(error, EINVAL, "malformed JSON: it holds a NUL byte");
	reader->length -= used;
	memmove(reader->buffer, reader->buffer + used, reader->length);
	return value;
}

/* Returns the length of the next line, whose newline may be the end of the socket. */
static ssize_t await_line(struct api_reader *reader, size_t max_bytes, int timeout_ms,
			  struct error *error)
{
	uint64_t deadline_ms = clock_monotonic_ms() + (uint64_t)timeout_ms;

	for (size_t searched = 0;;) {
		const char *end =
			memchr(reader->buffer + searched, '\n', reader->length - searched);
		uint64_t now_ms = clock_monotonic_ms();
		int left_ms = deadline_ms > now_ms ? (int)(deadline_ms - now_ms) : 0;

		searched = end ? (size_t)(end - reader->buffer) : reader->length;
		if (searched > max_bytes)
			return error_set(error, EMSGSIZE, "it is longer than %zu bytes", max_bytes);
		if (end)
			return (ssize_t)searched;

		ssize_t count = receive_more(reader, timeout_ms < 0 ? -1 : left_ms, error);

		if (count < 0)
			return -1;
		if (count == 0 && searched)
			return (ssize_t)searched;
		if (count == 0)
			return error_set(error, EPIPE, "the connection was closed");
	}
}

cJSON *api_read(struct api_reader *reader, size_t max_bytes, int timeout_ms, struct error *error)
{
	ssize_t length = await_line(reader, max_bytes, timeout_ms, error);

	return length < 0 ? NULL : take_line(reader, (size_t)length, error);
}

int api_write(int socket, const cJSON *value, const int *fds, size_t fd_count)
{
	scoped_memory char *text = cJSON_PrintUnformatted(value);
	size_t length = strlen(text) + 1;

	text[length - 1] = '\n';
	for (size_t done = 0; done < length;) {
		ssize_t count = fd_passing_send(socket, text + done, length - done, fds,
						done ? 0 : fd_count);

		if (count < 0)
			return -1;
		done += (size_t)count;
	}
	return 0;
}

const char *api_socket_path(void)
{
	const char *path = getenv("ALCOVE_SOCKET");

	return path && *path ? path : API_SOCKET_PATH;
}

int api_connect(const char *path, struct error *error)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	scoped_fd int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (strlen(path) >= sizeof(address.sun_path))
		return error_set(error, EINVAL, "the path in ALCOVE_SOCKET is too long");
	memcpy(address.sun_path, path, strlen(path));
	if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)))
		return error_set(
			error, ECONNREFUSED,
			"cannot reach the agent at %s: %s; is alcove-agent running on this host?",
			path, strerror(errno));
	return take_fd(&fd);
}

int api_send_request(int socket, const char *method, const cJSON *params, int fd, bool has_dialogue,
		     struct error *error)
{
	scoped_json cJSON *request = cJSON_CreateObject();

	json_set_integer(request, "version", API_VERSION);
	json_set_string(request, "method", method);
	json_set_bool(request, "dialogue", has_dialogue);
	if (params)
		json_set(request, "params", cJSON_CreateObjectReference(params->child));
	/* An agent that hung up early has said why, and the reply has that. */
	if (api_write(socket, request, &fd, fd >= 0) && errno != EPIPE && errno != ECONNRESET)
		return error_from_errno(error, "cannot send a request to the agent");
	return 0;
}

cJSON *api_take_result(cJSON *reply, int *exit_code, struct error *error)
{
	const cJSON *refusal = json_get(reply, "error");
	cJSON *result = cJSON_DetachItemFromObjectCaseSensitive(reply, "result");

	*exit_code = (int)json_integer(refusal, "exit_code", 0);
	if (!reply && error->code == EPIPE)
		error_set(
			error, EPIPE,
			"the agent stopped before it answered; once it is back, 'alcove ps -a' shows what was done");
	else if (!reply)
		error_wrap(error, "the agent's reply");
	else if (refusal)
		error_set(error, api_error_code(json_string(refusal, "code", "")), "%s",
			  json_string(refusal, "message", "the agent refused"));
	else if (!result)
		error_set(error, EPROTO, "the agent's reply has no result");
	return result;
}
