#include "cli/terminal.h"

#include <errno.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "base/file.h"

static struct termios saved;
static bool is_raw;

bool terminal_read_window(struct alcove_window *window)
{
	struct winsize size;

	if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) && ioctl(STDIN_FILENO, TIOCGWINSZ, &size) &&
	    ioctl(STDERR_FILENO, TIOCGWINSZ, &size))
		return false;
	*window = (struct alcove_window){.rows = size.ws_row, .columns = size.ws_col};
	return true;
}

void terminal_make_raw(void)
{
	if (tcgetattr(STDIN_FILENO, &saved))
		return;

	struct termios raw = saved;

	cfmakeraw(&raw);
	is_raw = !tcsetattr(STDIN_FILENO, TCSANOW, &raw);
}

void terminal_restore(void)
{
	if (is_raw)
		tcsetattr(STDIN_FILENO, TCSANOW, &saved);
	is_raw = false;
}

static bool is_muted[STREAM_STDERR + 1];

void output_mute(enum stream_type stream)
{
	is_muted[stream] = true;
}

int output_write(enum stream_type stream, const char *bytes, size_t length, struct error *error)
{
	if (stream <= STREAM_STDERR && is_muted[stream])
		return 0;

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
