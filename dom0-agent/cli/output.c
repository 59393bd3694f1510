#include "cli/output.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

int output_write(enum stream_type stream, const char *bytes, size_t length, struct error *error)
{
	int fd = stream == STREAM_STDERR ? STDERR_FILENO : STDOUT_FILENO;

	for (size_t done = 0; done < length;) {
		ssize_t count = TEMP_FAILURE_RETRY(write(fd, bytes + done, length - done));

		if (count >= 0)
			done += (size_t)count;
		else if (errno == EAGAIN)
			poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
		else
			return error_from_errno(error, "cannot write the workload's output");
	}
	return 0;
}

ssize_t input_read(char *bytes, size_t length)
{
	ssize_t count;

	while ((count = TEMP_FAILURE_RETRY(read(STDIN_FILENO, bytes, length))) < 0 &&
	       errno == EAGAIN)
		poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, -1);
	return count;
}
