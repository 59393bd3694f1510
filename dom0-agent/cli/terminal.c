#include "cli/terminal.h"

#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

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
