#include "cli/session.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "base/array.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/timestamp.h"
#include "cli/client.h"
#include "cli/denials.h"
#include "cli/detach_keys.h"
#include "cli/questions.h"
#include "cli/remote/address.h"
#include "cli/terminal.h"
#include "protocol/config_keys.h"
#include "protocol/vmm.h"

/* As in Docker. A process with PID 1 ignores every signal that it has no handler for. */
#define INTERRUPTS_TO_GIVE_UP 3
#define INPUT_BYTES (STREAM_MAX_PAYLOAD_BYTES - DETACH_KEYS_MAX)

/*
 * Input, output and signals have a thread each, so that one that blocks holds up no other. They may
 * outlive session_run(), which is why this is static.
 */
static struct {
	int stream_fd;
	cJSON *target; /* the params that name the process */
	int64_t run;   /* 0 for an exec */
	int64_t joined_ms;
	bool has_terminal;
	bool forwards_signals;
	sigset_t signals;
	struct detach_keys keys;
	pthread_mutex_t send_lock;
	atomic_bool has_detached;
	atomic_int input_errno;
	struct call call;
	bool is_bound; /* it ends if the connection does */
	/* Until the reply is there. */
	bool can_be_called_off;
	volatile sig_atomic_t early_signal;
} session = {.send_lock = PTHREAD_MUTEX_INITIALIZER};

void session_add_window(cJSON *params)
{
	struct alcove_window window;

	if (!terminal_read_window(&window))
		return;
	json_set_integer(params, "rows", window.rows);
	json_set_integer(params, "columns", window.columns);
}

int session_check_terminal(bool has_terminal, bool has_input, struct error *error)
{
	if (has_terminal && has_input && !isatty(STDIN_FILENO))
		return error_set(error, EINVAL,
				 "the input device is not a TTY; drop -t to pipe input");
	return 0;
}

static int send_frame(enum stream_type type, const void *payload, size_t length)
{
	pthread_mutex_lock(&session.send_lock);

	int result = stream_send(session.stream_fd, type, payload, length);

	pthread_mutex_unlock(&session.send_lock);
	return result;
}

/* For leaving on purpose. An exec cannot be joined again, so it stays bound. */
static void unbind(void)
{
	scoped_json cJSON *params = cJSON_CreateObject();
	scoped_call struct call call = {0};
	struct error ignored;

	json_set_string(params, "zone", json_string(session.target, "zone", ""));
	if (session.is_bound && session.run && !client_call(&call, "unbind", params, &ignored))
		session.is_bound = false;
}

static void *pump_input(void *unused)
{
	static char typed[INPUT_BYTES], filtered[STREAM_MAX_PAYLOAD_BYTES];
	ssize_t count;

	while ((count = input_read(typed, sizeof(typed))) > 0) {
		const char *bytes = session.keys.length ? filtered : typed;
		size_t length = (size_t)count;

		if (session.keys.length)
			length = detach_keys_filter(&session.keys, typed, length, filtered);
		if (length && send_frame(STREAM_STDIN, bytes, length))
			return unused;
		if (detach_keys_are_complete(&session.keys)) {
			unbind();
			session.has_detached = true;
			shutdown(session.stream_fd, SHUT_RDWR);
			return unused;
		}
	}
	/* A terminal that hangs up gives EIO, and nohup leaves one that cannot be read. */
	if (count < 0 && errno != EIO && errno != EBADF)
		session.input_errno = errno;
	send_frame(STREAM_STDIN, NULL, 0);
	return unused;
}

/* Through the agent, because a frame would queue behind input that the process has not read. */
static void forward_signal(uint32_t signal)
{
	scoped_json cJSON *params = cJSON_Duplicate(session.target, true);
	scoped_memory char *number = memory_printf("%u", signal);
	scoped_call struct call call = {0};
	struct error error;

	json_set_string(params, "signal", number);
	if (client_call(&call, "signal", params, &error) && !call.is_open)
		send_frame(STREAM_SIGNAL, &signal, sizeof(signal));
}

static void forward_window(void)
{
	struct alcove_window window;

	if (terminal_read_window(&window))
		send_frame(STREAM_RESIZE, &window, sizeof(window));
}

static _Noreturn void leave(int signal)
{
	terminal_restore();
	unbind();
	if (session.forwards_signals && !session.is_bound)
		(void)fprintf(stderr,
			      "\nalcove: leaving; the workload runs on until 'alcove kill %.12s'\n",
			      json_string(session.target, "zone", ""));
	_exit(128 + signal);
}

static void *pump_signals(void *unused)
{
	int interrupts = 0, signal;

	while (!sigwait(&session.signals, &signal)) {
		interrupts += signal == SIGINT;
		if (signal == SIGWINCH && session.has_terminal)
			forward_window();
		else if (session.forwards_signals && interrupts < INTERRUPTS_TO_GIVE_UP)
			forward_signal((uint32_t)signal);
		else if (signal != SIGWINCH)
			leave(signal);
	}
	return unused;
}

static void choose_signals(sigset_t *signals)
{
	static const int forwarded[] = {SIGINT,	 SIGQUIT, SIGTERM, SIGUSR1,
					SIGUSR2, SIGALRM, SIGWINCH};
	struct sigaction on_hang_up;

	sigemptyset(signals);
	for (size_t i = 0; i < ARRAY_LENGTH(forwarded); i++)
		sigaddset(signals, forwarded[i]);
	/* nohup must keep working. */
	if (!sigaction(SIGHUP, NULL, &on_hang_up) && on_hang_up.sa_handler != SIG_IGN)
		sigaddset(signals, SIGHUP);
}

static _Noreturn void die_of(int number)
{
	sigset_t none;

	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	(void)signal(number, SIG_DFL);
	(void)raise(number);
	_exit(128 + number);
}

/*
 * Shutting the connection settles the race with the reply. Either that is here already, and the
 * signal is passed on, or the agent fails to send it, and ends the run.
 */
static void take_early_signal(int number)
{
	if (!session.call.is_open || session.early_signal)
		die_of(number);
	session.early_signal = number;
	if (session.can_be_called_off)
		shutdown(session.call.reader.socket, SHUT_RD);
}

/* What nobody could come back to must not outlast a connection that drops. */
static bool needs_binding(const struct session_request *request)
{
	return address_is_remote() &&
	       (!strcmp(request->method, "exec") ||
		json_is_true(json_get(request->params, "config"), CONFIG_KEY(auto_remove)));
}

static int request_stream(const struct session_request *request, struct error *error)
{
	struct sigaction early = {.sa_handler = take_early_signal, .sa_flags = SA_RESTART};

	if ((session.is_bound = needs_binding(request)))
		json_set_bool(request->params, "bound", true);
	/* Over ssh the agent's reply gets through whatever is done here. */
	session.can_be_called_off =
		strcmp(request->method, "exec") != 0 && (session.is_bound || !address_is_remote());
	choose_signals(&session.signals);
	for (int number = 1; number < NSIG; number++)
		if (number != SIGWINCH && sigismember(&session.signals, number) == 1)
			sigaction(number, &early, NULL);
	(void)signal(SIGPIPE, SIG_IGN);

	int result = client_open_stream(&session.call, request->method, request->params, error);

	sigprocmask(SIG_BLOCK, &session.signals, NULL);
	if (session.early_signal && result)
		die_of(session.early_signal);
	if (session.early_signal)
		kill(getpid(), session.early_signal);
	if (result)
		return -1;
	session.stream_fd = client_stream(&session.call);
	return 0;
}

/* An exec's reply repeats nothing that its request said. */
static bool is_agreed(const struct session_request *request, const cJSON *result, const char *key)
{
	return json_is_true(result, key) || json_is_true(request->params, key);
}

static int start_pumps(const struct session_request *request, const cJSON *result,
		       struct error *error)
{
	bool has_input = request->wants_input && is_agreed(request, result, "interactive");
	pthread_t thread;

	session.has_terminal = is_agreed(request, result, "tty");
	if (session.has_terminal && has_input && isatty(STDIN_FILENO))
		terminal_make_raw();
	else
		session.keys.length = 0;
	if (session.has_terminal)
		forward_window();

	int failure = pthread_create(&thread, NULL, pump_signals, NULL);

	if (!failure && has_input)
		failure = pthread_create(&thread, NULL, pump_input, NULL);
	return failure ? error_set(error, failure, "cannot start a thread: %s", strerror(failure))
		       : 0;
}

static int pump_output(struct vmm_exit *exit, struct error *error)
{
	static struct stream_frame frame;

	while (stream_receive(session.stream_fd, &frame) > 0) {
		if (frame.header.type != STREAM_STDOUT && frame.header.type != STREAM_STDERR)
			return vmm_exit_from_frame(&frame, exit)
				       ? 0
				       : error_set(error, EPROTO,
						   "the zone's VMM sent a malformed frame");
		if (output_write(frame.header.type, frame.payload, frame.header.length, error))
			return -1;
	}
	if (session.call.is_inline && !session.has_detached)
		return error_set(
			error, ECONNRESET,
			"the connection was lost, or the zone's VMM was killed; %s",
			session.is_bound
				? "the command is ended, and may have done a part of its work"
				: "the command may still be running");
	*exit = (struct vmm_exit){.code = ALCOVE_CODE_KILLED, .text = "the zone's VMM was killed"};
	return 0;
}

/* So that the next command finds the zone stopped, or removed. Without an agent there is no wait.
 */
static void await_record(void)
{
	scoped_json cJSON *params = cJSON_CreateObject();
	scoped_call struct call call = {0};
	struct error ignored;

	json_set_string(params, "zone", json_string(session.target, "zone", ""));
	json_set_integer(params, "run", session.run);
	client_call(&call, "wait", params, &ignored);

	const char *kept = json_string(call.result, "kept", NULL);

	if (kept)
		(void)fprintf(stderr,
			      "alcove: zone %s is kept for its changes; see 'alcove changes %s'\n",
			      kept, kept);
}

static int conclude(const struct vmm_exit *exit, struct error *error)
{
	if (session.has_detached)
		return 0;
	if (session.run && exit->reason != VMM_REASON_SUSPENDED)
		await_record();
	if (exit->text[0])
		(void)fprintf(stderr, "alcove: %s\n", exit->text);
	if (exit->code && session.run)
		denials_mention(json_string(session.target, "zone", ""), session.joined_ms);
	if (session.input_errno)
		return error_set(error, EIO, "the workload's input was cut short: %s",
				 strerror(session.input_errno));
	return (int)exit->code;
}

static int join(const struct session_request *request, struct error *error)
{
	if (detach_keys_parse(json_string(request->options, "detach_keys", DETACH_KEYS_DEFAULT),
			      &session.keys, error))
		return error_wrap(error, "--detach-keys");
	session.joined_ms = timestamp_now();
	if (request_stream(request, error))
		return -1;
	session.forwards_signals = !cJSON_IsFalse(json_get(request->options, "sig_proxy"));
	session.run = json_integer(session.call.result, "run", 0);
	session.target = cJSON_CreateObject();
	json_set_string(session.target, "zone", json_string(session.call.result, "id", ""));
	json_set_integer(session.target, "process",
			 json_integer(session.call.result, "process", ALCOVE_MAIN_PROCESS));
	if (start_pumps(request, session.call.result, error))
		return -1;
	return json_is_true(session.call.result, "asks")
		       ? questions_follow(json_string(session.target, "zone", ""), error)
		       : 0;
}

int session_run(const struct session_request *request, struct error *error)
{
	struct vmm_exit exit = {0};
	bool has_failed = join(request, error) || pump_output(&exit, error);

	terminal_restore();
	if (!has_failed)
		return conclude(&exit, error);
	if (!session.target || error->code != EPIPE)
		return -1;
	/* The reader has gone, as in "| head": the workload hears of it as it would in a pipeline.
	 */
	if (session.forwards_signals)
		forward_signal(SIGPIPE);
	return 128 + SIGPIPE;
}
