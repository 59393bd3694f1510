#include "base/fd_passing.h"

#include <assert.h>
#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

union rights {
	struct cmsghdr header;
	char space[CMSG_SPACE(FD_PASSING_MAX * sizeof(int))];
};

ssize_t fd_passing_send(int socket, const void *data, size_t length, const int *fds, size_t count)
{
	union rights rights = {.space = {0}};
	struct iovec part = {(void *)data, length};
	struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1};

	assert(count <= FD_PASSING_MAX);
	if (count) {
		rights.header.cmsg_level = SOL_SOCKET;
		rights.header.cmsg_type = SCM_RIGHTS;
		rights.header.cmsg_len = CMSG_LEN(count * sizeof(int));
		memcpy(CMSG_DATA(&rights.header), fds, count * sizeof(int));
		message.msg_control = &rights;
		message.msg_controllen = CMSG_SPACE(count * sizeof(int));
	}
	return TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL));
}

static size_t unpack_rights(const struct msghdr *message, int fds[FD_PASSING_MAX])
{
	const struct cmsghdr *header = CMSG_FIRSTHDR(message);

	if (!header || header->cmsg_level != SOL_SOCKET || header->cmsg_type != SCM_RIGHTS)
		return 0;
	size_t bytes = header->cmsg_len - CMSG_LEN(0);

	memcpy(fds, CMSG_DATA(header), bytes);
	return bytes / sizeof(int);
}

ssize_t fd_passing_receive(int socket, void *data, size_t length, int *fds, size_t count)
{
	union rights rights;
	struct iovec part = {data, length};
	struct msghdr message = {.msg_iov = &part,
				 .msg_iovlen = 1,
				 .msg_control = &rights,
				 .msg_controllen = sizeof(rights)};
	int came[FD_PASSING_MAX];

	for (size_t i = 0; i < count; i++)
		fds[i] = -1;
	ssize_t got = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));

	if (got < 0)
		return -1;
	size_t came_count = unpack_rights(&message, came);

	if (came_count > count || (message.msg_flags & (MSG_TRUNC | MSG_CTRUNC))) {
		for (size_t i = 0; i < came_count; i++)
			close(came[i]);
		errno = EMSGSIZE;
		return -1;
	}
	for (size_t i = 0; i < came_count; i++)
		fds[i] = came[i];
	return got;
}
