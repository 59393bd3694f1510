#include "protocol/wire.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>

#include "base/fd_passing.h"
#include "base/scope.h"

/* In the outbox, with the payload after it. */
struct waiting {
	size_t length, fd_count;
	int fds[WIRE_MAX_FDS];
	struct wire_header header;
};

static uint64_t ports_of(const struct tuple *tuple)
{
	return (uint64_t)tuple->remote_address << 32 | (uint32_t)tuple->remote_port << 16 |
	       tuple->zone_port;
}

int tuple_compare_ports(const void *first, const void *second)
{
	return (ports_of(first) > ports_of(second)) - (ports_of(first) < ports_of(second));
}

/* False if it must be tried again. */
static bool transmit(int socket, struct waiting *message, const void *payload)
{
	struct iovec parts[] = {{&message->header, sizeof(message->header)},
				{(void *)payload, message->length}};
	ssize_t sent =
		message->fd_count
			? fd_passing_send(socket, &message->header, sizeof(message->header),
					  message->fds, message->fd_count)
			: sendmsg(socket, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2},
				  MSG_NOSIGNAL);

	/* Whoever gets a stream without its sockets resets it. */
	if (sent < 0 && message->fd_count && errno != EAGAIN)
		sent = send(socket, &message->header, sizeof(message->header), MSG_NOSIGNAL);
	return sent >= 0 || errno != EAGAIN;
}

bool wire_offer(struct wire *wire, struct wire_header header, const void *payload, size_t length)
{
	return !wire->outbox.length &&
	       transmit(wire->fd, &(struct waiting){.length = length, .header = header}, payload);
}

void wire_send(struct wire *wire, struct wire_header header, const void *payload, size_t length)
{
	if (wire_offer(wire, header, payload, length))
		return;
	byte_queue_append(&wire->outbox, &(struct waiting){.length = length, .header = header},
			  sizeof(struct waiting));
	byte_queue_append(&wire->outbox, payload, length);
}

void wire_send_fds(struct wire *wire, struct wire_header header, const int *fds, size_t count)
{
	struct waiting message = {.fd_count = count, .header = header};

	memcpy(message.fds, fds, count * sizeof(*fds));
	if (!wire->outbox.length && transmit(wire->fd, &message, NULL))
		return;
	for (size_t i = 0; i < count; i++)
		message.fds[i] = fcntl(fds[i], F_DUPFD_CLOEXEC, 0);
	byte_queue_append(&wire->outbox, &message, sizeof(message));
}

void wire_flush(struct wire *wire)
{
	for (struct waiting message; wire->outbox.length;) {
		const char *front = byte_queue_front(&wire->outbox);

		memcpy(&message, front, sizeof(message));
		if (!transmit(wire->fd, &message, front + sizeof(message)))
			return;
		for (size_t i = 0; i < message.fd_count; i++)
			scope_close(&message.fds[i]);
		byte_queue_drop(&wire->outbox, sizeof(message) + message.length);
	}
}

int wire_receive(const struct wire *wire, struct wire_message *message)
{
	ssize_t length = fd_passing_receive(wire->fd, message,
					    offsetof(struct wire_message, payload) + ALCOVE_NET_MTU,
					    message->fds, WIRE_MAX_FDS);

	/* A reset comes ahead of the last messages, which are still wanted. */
	if (length < 0 && (errno == EAGAIN || errno == ECONNRESET))
		return 0;
	if (length < (ssize_t)sizeof(message->header))
		return -1;
	message->length = (size_t)length - sizeof(message->header);
	return 1;
}

void wire_close_fds(struct wire_message *message)
{
	for (size_t i = 0; i < WIRE_MAX_FDS; i++)
		scope_close(&(int){take_fd(&message->fds[i])});
}
