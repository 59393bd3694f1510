#include "oci/stand_in.h"

#include <fcntl.h>
#include <linux/sched.h>
#include <poll.h>
#include <pthread.h>
#include <pty.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <utmp.h>

#include "base/fd_passing.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "cli/terminal.h"
#include "oci/agent.h"
#include "oci/bundle.h"
#include "oci/catch_all.h"
#include "oci/cgroup.h"
#include "oci/container.h"
#include "oci/mirror.h"
#include "oci/network_watch.h"
#include "oci/port_forward.h"
#include "oci/usage_watch.h"
#include "protocol/oci_bundle.h"
#include "protocol/vmm.h"

#define LINK_FD 3
#define MAX_TARGET_BYTES 256
#define MASTER_NAME "/dev/ptmx"

struct real_process {
	int stream;
	const cJSON *target; /* the "zone" and "process" */
	bool has_input;
	bool has_terminal;
	bool watches_network, watches_usage, forwards_ports;
};

static struct real_process real;
static pthread_mutex_t send_lock = PTHREAD_MUTEX_INITIALIZER;

static int send_frame(enum stream_type type, const void *payload, size_t length)
{
	pthread_mutex_lock(&send_lock);

	int result = stream_send(real.stream, type, payload, length);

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
	scoped_json cJSON *params = cJSON_Duplicate(real.target, true);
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
		if (signal == SIGWINCH && real.has_terminal)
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

	while (stream_receive(real.stream, &frame) > 0 && frame.header.type != STREAM_EXIT)
		if (output_write(frame.header.type, frame.payload, frame.header.length, &error) &&
		    error.code == EPIPE)
			forward_signal(SIGPIPE);
	if (vmm_exit_from_frame(&frame, &exit))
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

static void start_thread(bool is_wanted, void *(*run)(void *target))
{
	pthread_t thread;

	if (is_wanted && pthread_create(&thread, NULL, run, (void *)real.target)) {
		dprintf(STDERR_FILENO, "alcove-oci: cannot start a thread\n");
		_exit(ALCOVE_CODE_FAILED);
	}
}

/* The stand-in's life: its streams, signals and end are the real one's. Needs every signal blocked.
 */
static _Noreturn void stand_in_for(const struct real_process *wanted)
{
	real = *wanted;
	if (real.has_terminal)
		forward_window();
	start_thread(true, pump_signals);
	start_thread(real.has_input, pump_input);
	start_thread(real.watches_network, network_watch_run);
	start_thread(real.watches_usage, usage_watch_run);
	start_thread(real.forwards_ports, port_forward_run);

	struct vmm_exit exit = pump_output();

	/* The engine reports that one itself, and its limit is not --memory. */
	if (exit.text[0] && exit.reason != VMM_REASON_OOM)
		dprintf(STDERR_FILENO, "alcove-oci: %s\n", exit.text);
	if (exit.reason == VMM_REASON_OOM)
		usage_watch_end_by_oom_kill();
	if (exit.reason != VMM_REASON_EXITED && exit.code > 128)
		die_of((int)exit.code - 128);
	_exit((int)exit.code);
}

/*
 * Makes the terminal that an engine gets, which is raw since the real one is in the zone. Sends the
 * master to the socket, and returns the other end.
 */
static int console_open(const char *socket_path, struct alcove_window window, struct error *error)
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

/* The agent takes it from here, whenever it starts the zone's gateway. */
static int listen_for_gateway(struct error *error)
{
	scoped_fd int listener = catch_all_listen(CATCH_OWN_ADDRESSES, error);

	return listener < 0 ? -1 : dup2(listener, OCI_CALLERS_FD) < 0;
}

static int take_network(const cJSON *bundle, struct error *error)
{
	return network_watch_open(error) || (oci_is_sandbox(bundle) && port_forward_open(error)) ||
	       (oci_asks_for_gateway(bundle) && listen_for_gateway(error));
}

static int enter_network(const struct stand_in_plan *plan, struct error *error)
{
	const char *path = bundle_namespace_path(plan->bundle, "network");
	scoped_fd int network = path && *path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
	scoped_memory char *score =
		memory_printf("%d", (int)json_integer(plan->settings, "oomScoreAdj", 0));
	struct error ignored;

	file_write_text(AT_FDCWD, "/proc/self/oom_score_adj", score, &ignored);
	if (path && *path && (network < 0 || setns(network, CLONE_NEWNET)))
		return error_from_errno(error, "cannot enter the network namespace %s", path);
	usage_watch_open();
	return plan->owns_network ? take_network(plan->bundle, error) : 0;
}

/* Each report is a struct error, whose code is 0 if all went well. */
static void report(int result, struct error *error)
{
	error->code = result ? error->code : 0;
	if (write(LINK_FD, error, sizeof(*error)) < 0 || result)
		_exit(ALCOVE_CODE_FAILED);
}

/* The zone is made between the two reports. */
static void enter_namespaces(const struct stand_in_plan *plan)
{
	scoped_fd int agent_folder = plan->bundle ? agent_keep_in_reach() : -1;
	struct error error = {0};
	struct mirror mirror;

	report(plan->bundle && (enter_network(plan, &error) ||
				mirror_prepare(&mirror, plan->bundle, &error)),
	       &error);
	if (!plan->bundle)
		return;
	report(mirror_enter(&mirror, plan->bundle, &error), &error);
	/* Without an agent, its maker is about to say so. */
	(void)!fchdir(agent_folder);
}

static _Noreturn void become(const struct stand_in_plan *plan, const struct stand_in *stand_in,
			     int link, int terminal)
{
	char text[MAX_TARGET_BYTES] = "";
	int stream;

	prctl(PR_SET_NAME, "alcove-stand-in");
	if (terminal < 0 ? setsid() < 0 : login_tty(terminal))
		_exit(ALCOVE_CODE_FAILED);
	/* Among the rest is the lock on the container. */
	dup2(link, LINK_FD);
	close_range(LINK_FD + 1, ~0U, 0);
	/* So that nothing else gets that number. */
	(void)!dup2(open("/dev/null", O_PATH), OCI_CALLERS_FD);
	enter_namespaces(plan);
	if (fd_passing_receive(LINK_FD, text, sizeof(text) - 1, &stream, 1) <= 0)
		_exit(ALCOVE_CODE_FAILED);
	close(LINK_FD);

	/* A pod's first container only sleeps. */
	bool is_sandbox = oci_is_sandbox(plan->bundle);

	stand_in_for(
		&(struct real_process){.stream = stream,
				       .target = cJSON_Parse(text),
				       .has_input = stand_in->has_input,
				       .has_terminal = json_is_true(plan->settings, "terminal"),
				       .watches_network = plan->owns_network,
				       .watches_usage = plan->bundle && !is_sandbox,
				       .forwards_ports = plan->owns_network && is_sandbox});
}

/* Starting inside the cgroup avoids a migration, which waits for every CPU. */
static pid_t fork_apart(const struct stand_in_plan *plan)
{
	scoped_fd int cgroup = cgroup_open(plan->json, ".", O_RDONLY);
	struct clone_args arguments = {.flags = cgroup < 0 ? 0 : CLONE_INTO_CGROUP,
				       .exit_signal = SIGCHLD,
				       .cgroup = cgroup < 0 ? 0 : (uint64_t)cgroup};
	const char *network = bundle_namespace_path(plan->bundle, "network");

	if (plan->bundle)
		arguments.flags |= CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWUTS |
				   (network && !*network ? CLONE_NEWNET : 0);
	return (pid_t)syscall(SYS_clone3, &arguments, sizeof(arguments));
}

static bool has_input(void)
{
	struct stat file;

	return !fstat(STDIN_FILENO, &file) &&
	       !(S_ISCHR(file.st_mode) && file.st_rdev == makedev(1, 3));
}

static int choose_streams(const struct stand_in_plan *plan, struct stand_in *stand_in,
			  int *terminal, struct error *error)
{
	const cJSON *size = json_get(plan->settings, "consoleSize");
	bool wants_terminal = json_is_true(plan->settings, "terminal");

	stand_in->has_input = wants_terminal || has_input();
	stand_in->window = (struct alcove_window){(uint16_t)json_integer(size, "height", 0),
						  (uint16_t)json_integer(size, "width", 0)};
	if (wants_terminal && plan->is_detached && !plan->console_socket)
		return error_set(
			error, EINVAL,
			"cannot allocate tty if alcove-oci will detach without setting console socket");
	if (plan->console_socket && !(wants_terminal && plan->is_detached))
		return error_set(
			error, EINVAL,
			"cannot use console socket if alcove-oci will not detach or allocate tty");
	if (plan->console_socket)
		return (*terminal = console_open(plan->console_socket, stand_in->window, error)) < 0
			       ? -1
			       : 0;
	if (wants_terminal)
		terminal_read_window(&stand_in->window);
	return 0;
}

static int await_report(const struct stand_in *stand_in, struct error *error)
{
	if (read(stand_in->link, error, sizeof(*error)) != sizeof(*error))
		return error_set(error, EIO, "the container's stand-in ended as it started");
	return error->code ? -1 : 0;
}

int stand_in_make(const struct stand_in_plan *plan, struct stand_in *stand_in, struct error *error)
{
	scoped_fd int terminal = -1;
	sigset_t all;
	int pair[2];

	if (choose_streams(plan, stand_in, &terminal, error))
		return -1;
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair))
		return error_from_errno(error, "cannot make a socket pair");
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	stand_in->link = pair[0];
	stand_in->pid = fork_apart(plan);
	if (stand_in->pid == 0)
		become(plan, stand_in, pair[1], terminal);
	scope_close(&pair[1]);
	if (stand_in->pid < 0)
		return error_from_errno(error, "cannot make a process");
	return await_report(stand_in, error);
}

int stand_in_await_root(const struct stand_in *stand_in, struct error *error)
{
	return await_report(stand_in, error);
}

void stand_in_describe(const struct stand_in *stand_in, cJSON *params)
{
	json_set_bool(params, "stdin", stand_in->has_input);
	json_set_integer(params, "rows", stand_in->window.rows);
	json_set_integer(params, "columns", stand_in->window.columns);
}

int stand_in_connect(const struct stand_in *stand_in, const struct answer *answer,
		     struct error *error)
{
	scoped_json cJSON *target = container_target(answer->result);
	scoped_memory char *text = cJSON_PrintUnformatted(target);

	if (fd_passing_send(stand_in->link, text, strlen(text), &answer->stream, 1) < 0)
		return error_from_errno(error, "the container's stand-in has ended");
	return 0;
}

int stand_in_write_pid(const struct stand_in *stand_in, const char *path, struct error *error)
{
	scoped_memory char *text = memory_printf("%d", stand_in->pid);

	return path ? file_replace(AT_FDCWD, path, text, false, error) : 0;
}

int stand_in_await(const struct stand_in *stand_in, bool has_terminal)
{
	int status = 0, signal_number;
	sigset_t all;

	sigfillset(&all);
	if (has_terminal)
		terminal_make_raw();
	while (waitpid(stand_in->pid, &status, WNOHANG) == 0)
		if (!sigwait(&all, &signal_number) && signal_number != SIGCHLD)
			kill(stand_in->pid, signal_number);
	terminal_restore();
	return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

void stand_in_release(struct stand_in *stand_in)
{
	scope_close(&stand_in->link);
}
