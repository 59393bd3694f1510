#include "protocol/api.h"

#include <poll.h>
#include <string.h>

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

/* Returns the number of bytes added to the buffer, which is 0 at the end of the socket. */
static ssize_t receive_more(struct api_reader *reader, int timeout_ms, struct error *error)
{
	struct pollfd wanted = {.fd = reader->socket, .events = POLLIN};
	int fds[API_MAX_FDS];

	if (timeout_ms >= 0 && TEMP_FAILURE_RETRY(poll(&wanted, 1, timeout_ms)) == 0)
		return error_set(error, ETIMEDOUT, "no whole line arrived in time");
	reader->buffer = memory_resize(reader->buffer, reader->length + CHUNK_BYTES + 1);

	ssize_t count = fd_passing_receive(reader->socket, reader->buffer + reader->length,
					   CHUNK_BYTES, fds, API_MAX_FDS);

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
