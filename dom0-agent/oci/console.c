#include "oci/console.h"

#include <fcntl.h>
#include <pty.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/fd_passing.h"
#include "base/scope.h"

#define MASTER_NAME "/dev/ptmx"

int console_open(const char *socket_path, struct alcove_window window, struct error *error)
{
	struct winsize size = {.ws_row = window.rows, .ws_col = window.columns};
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	scoped_fd int engine = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), master = -1,
		      slave = -1;
	struct termios raw;

	if (openpty(&master, &slave, NULL, NULL, &size) || tcgetattr(slave, &raw))
		return error_from_errno(error, "cannot make a terminal");
	cfmakeraw(&raw);
	memcpy(address.sun_path, socket_path, strnlen(socket_path, sizeof(address.sun_path) - 1));
	if (tcsetattr(slave, TCSANOW, &raw) ||
	    connect(engine, (struct sockaddr *)&address, sizeof(address)) ||
	    fd_passing_send(engine, MASTER_NAME, strlen(MASTER_NAME), &master, 1) < 0)
		return error_from_errno(error, "cannot send the terminal to %s", socket_path);
	return take_fd(&slave);
}
