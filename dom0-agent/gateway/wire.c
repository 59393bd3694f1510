#include "gateway/wire.h"

#include <errno.h>
#include <sys/socket.h>

#include "base/fd_passing.h"

bool wire_send(int socket, enum wire_kind kind, struct tuple tuple, const void *payload,
	       size_t length)
{
	struct wire_header header = {kind, tuple};
	struct iovec parts[] = {{&header, sizeof(header)}, {(void *)payload, length}};

	return sendmsg(socket, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, MSG_NOSIGNAL) >
	       0;
}

bool wire_send_stream(int socket, struct tuple tuple, int fd)
{
	struct wire_header header = {WIRE_STREAM, tuple};

	return fd_passing_send(socket, &header, sizeof(header), &fd, fd >= 0) > 0;
}

int wire_receive(int socket, struct wire_message *message)
{
	ssize_t length = fd_passing_receive(socket, message, offsetof(struct wire_message, length),
					    &message->fd, 1);

	/* A reset comes ahead of the last messages, which are still wanted. */
	if (length < 0 && (errno == EAGAIN || errno == EINTR || errno == ECONNRESET))
		return 0;
	if (length < (ssize_t)sizeof(message->header))
		return -1;
	message->length = (size_t)length - sizeof(message->header);
	return 1;
}
