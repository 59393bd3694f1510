#include "session.h"

#include <err.h>
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "command.h"
#include "frame.h"

/* More than a pipe or terminal can hold, yet a bound on a background job that keeps writing. */
#define DRAIN_READS 32

struct session {
	int connection;
	struct request request;
	struct command command;
	struct frame frame;
	size_t pending_input; /* The tail of the frame that the command has yet to take. */
};

static void close_stream(int *stream)
{
	close(*stream);
	*stream = -1;
}

static void add_argument(struct request *request, size_t index, const char *argument)
{
	request->arguments = reallocarray(request->arguments, index + 2, sizeof(char *));
	if (!request->arguments || !(request->arguments[index] = strdup(argument)))
		err(1, "storing an argument");
	request->arguments[index + 1] = NULL;
}

static bool receive_request(struct session *session)
{
	struct request *request = &session->request;
	struct frame *frame = &session->frame;
	size_t count = 0;

	while (frame_receive(session->connection, frame)) {
		if (frame->type == FRAME_ARGUMENT)
			add_argument(request, count++, frame->data);
		else if (frame->type == FRAME_TERMINAL && !request->terminal)
			request->terminal = strdup(frame->data);
		else if (frame->type == FRAME_WINDOW)
			memcpy(&request->window, frame->data, sizeof(request->window));
		else
			return frame->type == FRAME_START && count > 0;
	}
	return false;
}

static bool receive_event(struct session *session)
{
	struct frame *frame = &session->frame;

	if (!frame_receive(session->connection, frame))
		return false;
	if (frame->type == FRAME_WINDOW)
		ioctl(session->command.output, TIOCSWINSZ, frame->data);
	else if (frame->type == FRAME_INTERRUPT)
		kill(-session->command.pid, SIGINT);
	else if (frame->type != FRAME_STDIN)
		return false;
	else if (session->command.input >= 0 && frame->size > 0)
		session->pending_input = frame->size;
	else if (session->command.input >= 0)
		close_stream(&session->command.input);
	return true;
}

static void feed_input(struct session *session)
{
	const char *end = session->frame.data + session->frame.size;
	ssize_t written =
		write(session->command.input, end - session->pending_input, session->pending_input);

	if (written >= 0) {
		session->pending_input -= written;
	} else if (errno != EAGAIN) {
		session->pending_input = 0;
		close_stream(&session->command.input);
	}
}

/* Returns whether there was anything to forward. */
static bool forward_output(int connection, int *stream, enum frame_type type)
{
	static char data[64 * 1024];

	if (*stream < 0)
		return false;

	ssize_t size = read(*stream, data, sizeof(data));

	if (size > 0)
		return frame_send(connection, type, data, size);
	if (size == 0 || errno != EAGAIN)
		close_stream(stream);
	return false;
}

/* Returns true when the command has exited, and false when the client has gone. */
static bool relay(struct session *session)
{
	struct command *command = &session->command;
	enum {
		CLIENT,
		INPUT,
		OUTPUT,
		ERRORS,
		EXITED,
		WATCHED
	};

	for (;;) {
		struct pollfd watched[WATCHED] = {
			[CLIENT] = {session->connection,
				    session->pending_input ? POLLRDHUP : POLLIN},
			[INPUT] = {session->pending_input ? command->input : -1, POLLOUT},
			[OUTPUT] = {command->output, POLLIN},
			[ERRORS] = {command->errors, POLLIN},
			[EXITED] = {command->exited, POLLIN},
		};

		if (poll(watched, WATCHED, -1) < 0)
			err(1, "poll");
		if (watched[EXITED].revents)
			return true;
		if (watched[CLIENT].revents && (session->pending_input || !receive_event(session)))
			return false;
		if (watched[INPUT].revents)
			feed_input(session);
		if (watched[OUTPUT].revents)
			forward_output(session->connection, &command->output, FRAME_STDOUT);
		if (watched[ERRORS].revents)
			forward_output(session->connection, &command->errors, FRAME_STDERR);
	}
}

static void drain(int connection, int *stream, enum frame_type type)
{
	for (int reads = 0; reads < DRAIN_READS && forward_output(connection, stream, type);)
		reads++;
}

static void finish(struct session *session)
{
	uint8_t code = command_wait(&session->command);

	drain(session->connection, &session->command.output, FRAME_STDOUT);
	drain(session->connection, &session->command.errors, FRAME_STDERR);
	frame_send(session->connection, FRAME_EXIT, &code, sizeof(code));
	/* Closing with input unread would reset the connection, and lose the output in flight. */
	while (frame_receive(session->connection, &session->frame))
		;
}

void session_serve(int connection, const char *token)
{
	static struct session session;

	session.connection = connection;
	if (!frame_receive(connection, &session.frame) || session.frame.type != FRAME_TOKEN ||
	    strcmp(session.frame.data, token) != 0)
		return;
	if (!frame_send(connection, FRAME_GREETING, NULL, 0) || !receive_request(&session))
		return;
	session.command = command_start(&session.request);
	if (relay(&session))
		finish(&session);
	else
		kill(-session.command.pid, SIGKILL);
}
