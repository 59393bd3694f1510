#include "protocol/stream.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/file.h"

static void advance(struct iovec *part, size_t *bytes)
{
	size_t step = *bytes < part->iov_len ? *bytes : part->iov_len;

	if (!step)
		return;
	part->iov_base = (char *)part->iov_base + step;
	part->iov_len -= step;
	*bytes -= step;
}

int stream_send(int fd, enum stream_type type, const void *payload, size_t length)
{
	struct stream_header header = {type, (uint32_t)length};
	struct iovec parts[] = {{&header, sizeof(header)}, {(void *)payload, length}};
	struct msghdr message = {.msg_iov = parts, .msg_iovlen = 2};

	if (length > STREAM_MAX_PAYLOAD_BYTES) {
		errno = EMSGSIZE;
		return -1;
	}
	while (parts[0].iov_len || parts[1].iov_len) {
		ssize_t sent = TEMP_FAILURE_RETRY(sendmsg(fd, &message, MSG_NOSIGNAL));

		if (sent < 0)
			return -1;
		size_t bytes = (size_t)sent;

		advance(&parts[0], &bytes);
		advance(&parts[1], &bytes);
	}
	return 0;
}

int stream_receive(int fd, struct stream_frame *frame)
{
	int result = file_read_exactly(fd, &frame->header, sizeof(frame->header));

	if (result <= 0)
		return result;
	if (frame->header.length > STREAM_MAX_PAYLOAD_BYTES) {
		errno = EMSGSIZE;
		return -1;
	}
	return file_read_exactly(fd, frame->payload, frame->header.length);
}
