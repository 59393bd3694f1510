#include "cli/output.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "base/file.h"

int output_write(enum stream_type stream, const char *bytes, size_t length, struct error *error)
{
	int fd = stream == STREAM_STDERR ? STDERR_FILENO : STDOUT_FILENO;

	if (file_write_fd(fd, bytes, length))
		return error_from_errno(error, "cannot write the workload's output");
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
