#include "oci/relay.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>

#include "base/memory.h"
#include "base/scope.h"
#include "cli/output.h"
#include "cli/terminal.h"
#include "oci/agent.h"
#include "protocol/vmm.h"

static struct relay relay;
static pthread_mutex_t send_lock = PTHREAD_MUTEX_INITIALIZER;

static int send_frame(enum stream_type type, const void *payload, size_t length)
{
	pthread_mutex_lock(&send_lock);

	int result = stream_send(relay.stream, type, payload, length);

	pthread_mutex_unlock(&send_lock);
	return result;
}

static void *pump_input(void *unused)
{
	static char bytes[STREAM_MAX_PAYLOAD_BYTES];

	for (ssize_t count; (count = input_read(bytes, sizeof(bytes))) > 0;)
		if (send_frame(STREAM_STDIN, bytes, (size_t)count))
			return unused;
	send_frame(STREAM_STDIN, NULL, 0);
	return unused;
}

/* Through the agent, because a frame would queue behind input that the process has not read. */
static void forward_signal(uint32_t signal)
{
	scoped_json cJSON *params = cJSON_Duplicate(relay.target, true);
	scoped_memory char *number = memory_printf("%u", signal);
	struct error error;

	json_set_string(params, "signal", number);
	if (agent_call("signal", params, -1, NULL, &error) && error.code == ECONNREFUSED)
		send_frame(STREAM_SIGNAL, &signal, sizeof(signal));
}

static void forward_window(void)
{
	struct alcove_window window;

	if (terminal_read_window(&window) && window.rows)
		send_frame(STREAM_RESIZE, &window, sizeof(window));
}

static void *pump_signals(void *unused)
{
	sigset_t all;

	sigfillset(&all);
	for (int signal; !sigwait(&all, &signal);) {
		if (signal == SIGWINCH && relay.has_terminal)
			forward_window();
		else
			forward_signal((uint32_t)signal);
	}
	return unused;
}

static struct vmm_exit pump_output(void)
{
	static struct stream_frame frame;
	struct vmm_exit exit;
	struct error error;

	while (stream_receive(relay.stream, &frame) > 0 && frame.header.type != STREAM_EXIT)
		if (output_write(frame.header.type, frame.payload, frame.header.length, &error) &&
		    error.code == EPIPE)
			forward_signal(SIGPIPE);
	memcpy(&exit, frame.payload, sizeof(exit));
	if (frame.header.type == STREAM_EXIT && frame.header.length == sizeof(exit) &&
	    vmm_exit_validate(&exit))
		return exit;
	return (struct vmm_exit){.reason = VMM_REASON_DESTROYED,
				 .code = ALCOVE_CODE_KILLED,
				 .text = "the zone's VMM was killed"};
}

/* The zone chose the number, and one that stops a process must not stop this one. */
static void die_of(int signal_number)
{
	sigset_t only;

	if (signal_number >= SIGSTOP && signal_number <= SIGTTOU)
		return;
	prctl(PR_SET_DUMPABLE, 0);
	(void)signal(signal_number, SIG_DFL);
	sigemptyset(&only);
	sigaddset(&only, signal_number);
	pthread_sigmask(SIG_UNBLOCK, &only, NULL);
	tgkill(getpid(), gettid(), signal_number);
}

void relay_run(const struct relay *wanted)
{
	pthread_t thread;

	relay = *wanted;
	if (relay.has_terminal)
		forward_window();
	if (pthread_create(&thread, NULL, pump_signals, NULL) ||
	    (relay.has_input && pthread_create(&thread, NULL, pump_input, NULL))) {
		dprintf(STDERR_FILENO, "alcove-oci: cannot start a thread\n");
		_exit(ALCOVE_CODE_FAILED);
	}

	struct vmm_exit exit = pump_output();

	if (exit.text[0])
		dprintf(STDERR_FILENO, "alcove-oci: %s\n", exit.text);
	/* Engines learn of an OOM kill from the cgroup's own count, so it must see a real one. */
	if (exit.reason == VMM_REASON_OOM && relay.memory_limit >= 0)
		(void)!write(relay.memory_limit, "0", 1);
	if (exit.reason != VMM_REASON_EXITED && exit.code > 128)
		die_of((int)exit.code - 128);
	_exit((int)exit.code);
}
