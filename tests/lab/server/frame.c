#include "frame.h"

#include <sys/socket.h>

struct header {
	uint8_t type;
	uint32_t size;
} __attribute__((packed));

static bool receive_exactly(int connection, void *data, size_t size)
{
	return size == 0 || recv(connection, data, size, MSG_WAITALL) == (ssize_t)size;
}

bool frame_receive(int connection, struct frame *frame)
{
	struct header header;

	if (!receive_exactly(connection, &header, sizeof(header)) || header.size > FRAME_CAPACITY)
		return false;
	frame->type = header.type;
	frame->size = header.size;
	frame->data[frame->size] = '\0';
	return receive_exactly(connection, frame->data, frame->size);
}

bool frame_send(int connection, enum frame_type type, const void *data, size_t size)
{
	struct header header = {.type = type, .size = size};
	struct iovec parts[] = {{&header, sizeof(header)}, {(void *)data, size}};
	struct msghdr message = {.msg_iov = parts, .msg_iovlen = 2};

	return sendmsg(connection, &message, MSG_NOSIGNAL) == (ssize_t)(sizeof(header) + size);
}
