#include "init/streams.h"

#include <fcntl.h>
#include <sys/ioctl.h>

#include "base/scope.h"
#include "base/watch.h"
#include "init/channel.h"

static void start_pump(struct streams *streams, int stream, int local)
{
	int remote = take_fd(&streams->sockets[stream]);

	if (stream == STDIN_FILENO)
		pump_start(&streams->pumps[stream], remote, local);
	else
		pump_start(&streams->pumps[stream], local, remote);
}

/* Returns the child's end. */
static int open_pipe(struct streams *streams, int stream)
{
	bool is_input = stream == STDIN_FILENO;
	int ends[2];

	if (streams->sockets[stream] < 0)
		return open("/dev/null", O_RDWR | O_CLOEXEC);
	if (pipe2(ends, O_CLOEXEC) < 0)
		return -1;
	start_pump(streams, stream, ends[is_input]);
	return ends[!is_input];
}

int streams_open(struct streams *streams, uint32_t process, const struct spec *spec,
		 int child_ends[STREAM_COUNT], struct error *error)
{
	bool has_terminal = spec_find(spec, ALCOVE_SPEC_TERMINAL);
	bool is_used[STREAM_COUNT] = {spec_find(spec, ALCOVE_SPEC_STDIN), true, !has_terminal};

	*streams = (struct streams){.sockets = {-1, -1, -1}, .master = -1, .slave = -1};
	for (int stream = 0; stream < STREAM_COUNT; stream++) {
		uint32_t port = ALCOVE_INIT_STREAM_PORT(process, stream);

		if (is_used[stream] &&
		    (streams->sockets[stream] = channel_connect(port, error)) < 0)
			return -1;
		if (!has_terminal && (child_ends[stream] = open_pipe(streams, stream)) < 0)
			return error_from_errno(error, "cannot make a pipe");
	}
	return 0;
}

void streams_use_terminal(struct streams *streams, int master)
{
	streams->master = master;
	streams->slave = ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
	for (int stream = 0; stream < STREAM_COUNT; stream++)
		if (streams->sockets[stream] >= 0)
			start_pump(streams, stream, fcntl(master, F_DUPFD_CLOEXEC, 0));
}

void streams_resize(const struct streams *streams, const struct alcove_window *window)
{
	if (streams->master >= 0)
		ioctl(streams->master, TIOCSWINSZ,
		      &(struct winsize){.ws_row = window->rows, .ws_col = window->columns});
}

void streams_drain(struct streams *streams)
{
	pump_drain(&streams->pumps[STDOUT_FILENO]);
	pump_drain(&streams->pumps[STDERR_FILENO]);
}

bool streams_have_output(const struct streams *streams)
{
	return streams->pumps[STDOUT_FILENO].is_running || streams->pumps[STDERR_FILENO].is_running;
}

void streams_close(struct streams *streams)
{
	for (int stream = 0; stream < STREAM_COUNT; stream++) {
		pump_stop(&streams->pumps[stream]);
		watch_close(&streams->sockets[stream]);
	}
	watch_close(&streams->master);
	watch_close(&streams->slave);
}
