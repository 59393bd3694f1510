#include "agent/api/inline_stream.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "base/memory.h"
#include "base/scope.h"

#define BUFFER_BYTES 65536

struct direction {
	int from, to;
	char *buffer;
	size_t start, end; /* of the bytes that are still to be sent */
	bool is_over;
};

static void ask(const struct direction *direction, struct pollfd *wanted)
{
	bool has_bytes = direction->start < direction->end;

	wanted->fd = has_bytes ? direction->to : direction->from;
	wanted->events = has_bytes ? POLLOUT : POLLIN;
	if (direction->is_over)
		wanted->fd = -1;
}

static void advance(struct direction *direction)
{
	size_t pending = direction->end - direction->start;
	ssize_t count;

	if (pending) {
		count = send(direction->to, direction->buffer + direction->start, pending,
			     MSG_DONTWAIT | MSG_NOSIGNAL);
		direction->start += count > 0 ? (size_t)count : 0;
	} else {
		count = recv(direction->from, direction->buffer, BUFFER_BYTES, MSG_DONTWAIT);
		direction->start = 0;
		direction->end = count > 0 ? (size_t)count : 0;
	}
	direction->is_over = count == 0 || (count < 0 && errno != EAGAIN);
}

void inline_stream_carry(const struct api_reader *client, int stream_fd)
{
	scoped_memory char *output_buffer = memory_resize(NULL, BUFFER_BYTES);
	scoped_memory char *input_buffer = memory_resize(NULL, BUFFER_BYTES + client->length);
	struct direction output = {
		.from = stream_fd, .to = client->socket, .buffer = output_buffer};
	struct direction input = {.from = client->socket, .to = stream_fd, .buffer = input_buffer};
	struct pollfd wanted[3] = {[2] = {.fd = client->socket}};

	/* Frames that came right behind the request. */
	memcpy(input_buffer, client->buffer, client->length);
	input.end = client->length;
	while (!output.is_over && !wanted[2].revents) {
		ask(&output, &wanted[0]);
		ask(&input, &wanted[1]);
		if (TEMP_FAILURE_RETRY(poll(wanted, 3, -1)) < 0)
			return;
		if (wanted[0].revents)
			advance(&output);
		if (wanted[1].revents)
			advance(&input);
	}
}
