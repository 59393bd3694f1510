/*
 * alcove dial: what ssh runs on the host for each call. It has the rights of the user who logged
 * in.
 *
 * The client sends the line {"carry":KIND}, and gets {"relay":1}, with an "error" if it cannot be
 * done. Only then does it send its request, so one that gets no greeting knows that nothing ran.
 * The end of either stream means that the client has gone, and this then leaves at once.
 * docs/remote.md has the kinds.
 */
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "base/array.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/spawn.h"
#include "cli/remote/address.h"
#include "cli/terminal.h"
#include "cli/verb.h"
#include "protocol/api.h"
#include "protocol/vmm.h"

#define MAX_LINE_BYTES (1 << 20)

/* Where the thread for input puts it. */
static int sink = -1;

static void *await_hang_up(void *unused)
{
	struct pollfd ends[] = {{.fd = STDIN_FILENO, .events = POLLRDHUP}, {.fd = STDOUT_FILENO}};

	(void)unused;
	(void)TEMP_FAILURE_RETRY(poll(ends, ARRAY_LENGTH(ends), -1));
	_exit(EXIT_SUCCESS);
}

static int start_thread(void *(*work)(void *), struct error *error)
{
	pthread_t thread;
	int failure = pthread_create(&thread, NULL, work, NULL);

	return failure ? error_set(error, failure, "cannot start a thread") : 0;
}

/* A byte at a time, so that what follows it stays unread. */
static cJSON *read_line(struct error *error)
{
	scoped_memory char *line = memory_zeroed(MAX_LINE_BYTES + 1);

	for (size_t length = 0; length < MAX_LINE_BYTES && input_read(line + length, 1) == 1;)
		if (line[length++] == '\n')
			return json_parse(line, error);
	error_set(error, EINVAL, "no whole line of JSON came; this verb is for " ADDRESS_VARIABLE);
	return NULL;
}

static void put(const void *bytes, size_t length)
{
	if (file_write_fd(STDOUT_FILENO, bytes, length))
		_exit(EXIT_SUCCESS);
}

/* Sends what is there as a frame. Returns false at the end. */
static bool put_frame_from(int fd, enum stream_type type)
{
	static struct stream_frame frame;
	ssize_t count = TEMP_FAILURE_RETRY(read(fd, frame.payload, sizeof(frame.payload)));

	if (count <= 0)
		return false;
	frame.header = (struct stream_header){type, (uint32_t)count};
	put(&frame, sizeof(frame.header) + (size_t)count);
	return true;
}

static int put_replies(int agent)
{
	static char bytes[STREAM_MAX_PAYLOAD_BYTES];

	for (ssize_t count; (count = TEMP_FAILURE_RETRY(read(agent, bytes, sizeof(bytes)))) > 0;)
		put(bytes, (size_t)count);
	return 0;
}

static void *pass_bytes(void *unused)
{
	static char bytes[STREAM_MAX_PAYLOAD_BYTES];

	for (ssize_t count; (count = input_read(bytes, sizeof(bytes))) > 0;)
		if (file_write_fd(sink, bytes, (size_t)count))
			return unused;
	_exit(EXIT_SUCCESS);
}

static void *pass_payloads(void *unused)
{
	static struct stream_frame frame;

	while (stream_receive(STDIN_FILENO, &frame) > 0) {
		if (!frame.header.length ||
		    file_write_fd(sink, frame.payload, frame.header.length)) {
			close(sink);
			return unused;
		}
	}
	_exit(EXIT_SUCCESS);
}

static int carry_call(int agent, struct error *error)
{
	sink = agent;
	return start_thread(pass_bytes, error) ?: put_replies(agent);
}

/* Sends the request with one end of a pipe, and returns the other. */
static int request_with_pipe(int agent, int given, struct error *error)
{
	scoped_json cJSON *request = read_line(error);
	int ends[2];

	if (!request)
		return -1;
	if (pipe2(ends, O_CLOEXEC))
		return error_from_errno(error, "cannot make a pipe");
	/* An agent that hung up early has said why. */
	api_write(agent, request, &ends[given], 1);
	close(ends[given]);
	return ends[!given];
}

static int carry_upload(int agent, struct error *error)
{
	if ((sink = request_with_pipe(agent, 0, error)) < 0)
		return -1;
	return start_thread(pass_payloads, error) ?: put_replies(agent);
}

static int carry_download(int agent, struct error *error)
{
	scoped_fd int source = request_with_pipe(agent, 1, error);

	if (source < 0)
		return -1;
	while (put_frame_from(source, STREAM_STDOUT))
		continue;
	put(&(struct stream_header){STREAM_STDOUT, 0}, sizeof(struct stream_header));
	return put_replies(agent);
}

static int put_output_and_exit(pid_t pid, int output, int errors)
{
	struct pollfd open[] = {{.fd = output, .events = POLLIN}, {.fd = errors, .events = POLLIN}};
	struct vmm_exit exit = {.version = VMM_PROTOCOL_VERSION, .reason = VMM_REASON_EXITED};
	int status = 0;

	while ((open[0].fd >= 0 || open[1].fd >= 0) && TEMP_FAILURE_RETRY(poll(open, 2, -1)) > 0)
		for (int i = 0; i < 2; i++)
			if (open[i].revents &&
			    !put_frame_from(open[i].fd, i ? STREAM_STDERR : STREAM_STDOUT))
				open[i].fd = -1;
	(void)TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
	exit.code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
	put(&(struct stream_header){STREAM_EXIT, sizeof(exit)}, sizeof(struct stream_header));
	put(&exit, sizeof(exit));
	return 0;
}

/* No other verb, so that a key which sshd holds to "alcove dial" can do no more than call. */
static int check_verb(char **words, struct error *error)
{
	const struct verb *verb = *words ? verb_find(&words, error) : NULL;

	return verb && verb->runs_on_host ? 0 : error_set(error, EINVAL, "no such verb runs here");
}

static int carry_verb(int no_agent, struct error *error)
{
	scoped_json cJSON *line = read_line(error);
	scoped_memory char **words =
		memory_zeroed(((size_t)cJSON_GetArraySize(line) + 2) * sizeof(char *));
	char **next = words;
	int output[2], errors[2];

	(void)no_agent;
	if (!line)
		return -1;
	*next++ = "alcove";
	for (const cJSON *word = line->child; word; word = word->next)
		*next++ = word->valuestring;
	if (check_verb(words + 1, error))
		return -1;
	if (pipe2(output, O_CLOEXEC) || pipe2(errors, O_CLOEXEC))
		return error_from_errno(error, "cannot make a pipe");
	(void)signal(SIGPIPE, SIG_DFL);

	pid_t pid = spawn_start(&(struct spawn){"/proc/self/exe", words, environ,
						(int[]){-1, output[1], errors[1]}, 3,
						.parting_signal = SIGKILL},
				NULL, error);

	close(output[1]);
	close(errors[1]);
	return pid < 0 ? -1 : put_output_and_exit(pid, output[0], errors[0]);
}

static const struct kind {
	const char *name;
	int (*carry)(int agent, struct error *error);
} kinds[] = {{"call", carry_call},
	     {"upload", carry_upload},
	     {"download", carry_download},
	     {"verb", carry_verb}};

static const struct kind *prepare(int *agent, struct error *error)
{
	scoped_json cJSON *header = read_line(error);

	for (const struct kind *kind = kinds; header && kind < kinds + ARRAY_LENGTH(kinds); kind++)
		if (!strcmp(kind->name, json_string(header, "carry", "")))
			return kind->carry == carry_verb ||
					       (*agent = api_connect(api_socket_path(), error)) >= 0
				       ? kind
				       : NULL;
	if (header)
		error_set(error, EINVAL, "its alcove " ALCOVE_VERSION " cannot carry that");
	return NULL;
}

static int dial(struct invocation *invocation, struct error *error)
{
	scoped_json cJSON *greeting = cJSON_CreateObject();
	int agent = -1;

	(void)invocation;
	(void)signal(SIGPIPE, SIG_IGN);
	unsetenv(ADDRESS_VARIABLE);

	const struct kind *kind = prepare(&agent, error);

	json_set_integer(greeting, "relay", 1);
	if (!kind)
		json_set_string(greeting, "error", error->message);

	scoped_memory char *text = cJSON_PrintUnformatted(greeting);

	/* On a line of its own, whatever the login shell has printed. */
	scoped_memory char *line = memory_printf("\n%s\n", text);

	put(line, strlen(line));
	return !kind || start_thread(await_hang_up, error) ? -1 : kind->carry(agent, error);
}

const struct verb relay_verbs[] = {
	{
		.name = "dial",
		.summary = "Carry one call from another machine, as ssh does for " ADDRESS_VARIABLE,
		.examples = "ALCOVE_HOST=ssh://me@host alcove ps    # runs 'alcove dial' there\n",
		.run = dial,
	},
	{0},
};
