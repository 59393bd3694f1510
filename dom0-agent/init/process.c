#include "init/process.h"

#include <dirent.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/fd_passing.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/watch.h"
#include "init/channel.h"
#include "init/commit/commit.h"
#include "init/container/cgroup.h"
#include "init/container/child.h"
#include "init/network.h"
#include "init/programs.h"
#include "init/review/export.h"
#include "init/review/settle.h"
#include "init/storage/stage.h"
#include "init/storage/storage.h"
#include "init/streams.h"

/* How long what an exec left behind may go on writing to its pipes; containerd allows the same. */
#define LINGER_MS 2000

enum phase {
	PHASE_ALIVE,
	PHASE_LINGERING,
	PHASE_DRAINING,
};

struct process {
	LIST_ENTRY(process) link;
	struct container *container;
	uint32_t number;
	pid_t pid;
	enum phase phase;
	int status; /* see struct child; -1 once it has closed */
	struct streams streams;
	struct alcove_window early_window; /* a resize that came before the terminal did */
	struct alcove_failure failure;	   /* its code is 0 if there was none */
	uint64_t oom_kills_before;
	uint64_t deadline_ms; /* of ALCOVE_SPEC_TIMEOUT, or 0 */
	uint64_t linger_deadline_ms;
	int wait_status;
	sigset_t early_signals; /* those that came before the command could take them */
	bool may_freeze;
	bool was_signalled;
	bool has_timed_out;
	bool has_reported_start;
};

/* Newest first, so a container's execs come before its main process. */
static LIST_HEAD(, process) processes;
static bool is_disk_doomed;

static bool is_main(const struct process *process)
{
	return process->number == process->container->number;
}

void process_report_failure(uint32_t number, const struct error *error)
{
	struct alcove_failure failure = {.code = ALCOVE_CODE_FAILED};

	memcpy(failure.text, error->message, strnlen(error->message, sizeof(failure.text) - 1));
	channel_report(ALCOVE_REPORT_FAILED, number, &failure, sizeof(failure));
}

static void report_start(struct process *process)
{
	if (!process->has_reported_start && !process->failure.code)
		channel_report(ALCOVE_REPORT_STARTED, process->number, NULL, 0);
	process->has_reported_start = true;
	for (int number = 1; !sigisemptyset(&process->early_signals); number++)
		if (sigismember(&process->early_signals, number) == 1) {
			sigdelset(&process->early_signals, number);
			process_signal(process->number, number);
		}
}

static void read_status(void *owner, uint32_t events)
{
	struct process *process = owner;
	struct alcove_failure message;
	int master;
	ssize_t got = fd_passing_receive(process->status, &message, sizeof(message), &master, 1);

	(void)events;
	if (master >= 0) {
		streams_use_terminal(&process->streams, master);
		if (process->early_window.rows)
			streams_resize(&process->streams, &process->early_window);
	} else if (got == sizeof(message)) {
		process->failure = message;
	} else if (got == 1) {
		report_start(process);
	} else if (got == 0 || errno == ECONNRESET) {
		watch_close(&process->status);
		report_start(process);
	}
}

static bool is_known(enum alcove_spec_tag tag, bool is_container)
{
	switch (tag) {
	case ALCOVE_SPEC_ARG ... ALCOVE_SPEC_DIAL:
	case ALCOVE_SPEC_RLIMIT:
	case ALCOVE_SPEC_TRUST:
		return true;
	case ALCOVE_SPEC_HOSTNAME:
	case ALCOVE_SPEC_SYSCTL ... ALCOVE_SPEC_PRIVILEGED:
	case ALCOVE_SPEC_IDLE ... ALCOVE_SPEC_DISPOSABLE:
	case ALCOVE_SPEC_NO_NETWORK:
	case ALCOVE_SPEC_REPORT_PROGRAMS ... ALCOVE_SPEC_NAME_OWNER:
		return is_container;
	default:
		return false;
	}
}

static int check_tags(const struct spec *spec, bool is_container, struct error *error)
{
	enum alcove_spec_tag tag;

	for (size_t position = 0; spec_next(spec, &position, &tag);)
		if (!is_known(tag, is_container))
			return error_set(
				error, EINVAL,
				"the zone's init cannot honour setting %d; restart the zone", tag);
	return 0;
}

static int spawn(struct process *process, struct child *child, struct error *error)
{
	int pair[2];

	if (streams_open(&process->streams, process->number, child->own, child->stdio, error) < 0 ||
	    check_tags(child->own, child->own == child->container, error) < 0)
		return -1;
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) < 0)
		return error_from_errno(error, "cannot make a socket pair");
	process->status = pair[0];
	child->status = pair[1];
	process->pid = container_fork(process->container, error);
	if (process->pid == 0)
		child_run(child);
	return process->pid;
}

static void release(struct process *process)
{
	streams_close(&process->streams);
	watch_close(&process->status);
	LIST_REMOVE(process, link);
	if (is_main(process))
		container_destroy(process->container);
	free(process);
}

void process_start(struct container *container, uint32_t number, const struct spec *spec)
{
	struct process *process = memory_zeroed(sizeof(*process));
	struct child child = {&container->spec, spec, container->main_pidfd,
			      {-1, -1, -1},	-1,   container->cgroup};
	const char *timeout_ms = spec_find(spec, ALCOVE_SPEC_TIMEOUT);
	struct error error;

	*process = (struct process){.container = container, .number = number, .status = -1};
	if (timeout_ms)
		process->deadline_ms = clock_monotonic_ms() + strtoull(timeout_ms, NULL, 10);
	process->may_freeze = commit_freezes(spec) || (spec_find(spec, ALCOVE_SPEC_REVIEW) &&
						       spec_find(spec, ALCOVE_SPEC_STDIN));
	LIST_INSERT_HEAD(&processes, process, link);
	if (container->main_pid)
		process->oom_kills_before = cgroup_oom_kills(container->cgroup);
	if (spawn(process, &child, &error) < 0) {
		process_report_failure(number, &error);
		release(process);
	} else {
		watch_set(process->status, EPOLLIN, read_status, process);
	}
	for (int stream = 0; stream < STREAM_COUNT; stream++)
		scope_close(&child.stdio[stream]);
	scope_close(&child.status);
}

static struct process *find_alive(uint32_t number)
{
	struct process *process;

	LIST_FOREACH(process, &processes, link)
		if (process->number == number && process->phase == PHASE_ALIVE)
			break;
	return process;
}

void process_await_start(uint32_t number)
{
	struct process *process = find_alive(number);

	while (process && !process->has_reported_start) {
		poll(&(struct pollfd){.fd = process->status, .events = POLLIN}, 1, -1);
		read_status(process, EPOLLIN);
	}
}

/* By whole groups, which no fork can outrun. A shell with a terminal has one for each job. */
static void kill_session(pid_t leader)
{
	DIR *listing = opendir("/proc");

	kill(leader, SIGKILL);
	kill(-leader, SIGKILL);
	for (const struct dirent *entry; listing && (entry = readdir(listing));) {
		pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
		pid_t group = pid && getsid(pid) == leader ? getpgid(pid) : -1;

		if (group > 1)
			kill(-group, SIGKILL);
	}
	if (listing)
		closedir(listing);
}

void process_signal(uint32_t number, int signal_number)
{
	struct process *process = find_alive(number);

	if (!process)
		return;
	process->was_signalled = true;
	/* No shell can pass this one on. An engine's container is left as runc leaves it. */
	if (signal_number == SIGKILL && !is_main(process) &&
	    !spec_find(&process->container->spec, ALCOVE_SPEC_ROOT))
		kill_session(process->pid);
	/* Until then it is a process 1 with no handlers, which would never see the signal. */
	else if (process->has_reported_start || signal_number == SIGKILL)
		kill(process->pid, signal_number);
	else
		sigaddset(&process->early_signals, signal_number);
}

void processes_kill(bool drops_disk)
{
	const struct process *process;

	is_disk_doomed = drops_disk;
	LIST_FOREACH(process, &processes, link)
		process_signal(process->number, SIGKILL);
}

int process_release(uint32_t number, struct error *error)
{
	const struct process *process = find_alive(number);

	if (!process || process->status < 0 || send(process->status, "", 1, MSG_NOSIGNAL) < 0)
		return error_set(error, ESRCH, "the container is not waiting to start");
	return 0;
}

void process_resize(uint32_t number, const struct alcove_window *window)
{
	struct process *process = find_alive(number);

	if (!process)
		return;
	process->early_window = *window;
	streams_resize(&process->streams, window);
}

static void note_death(struct process *process, int wait_status)
{
	process->phase = PHASE_LINGERING;
	process->wait_status = wait_status;
	if (process->may_freeze && !processes_may_freeze())
		settle_thaw();
	if (!is_main(process))
		process->linger_deadline_ms = clock_monotonic_ms() + LINGER_MS;
	/* The kernel sees to this unless the container has joined another's PID namespace. */
	else if (spec_find(&process->container->spec, ALCOVE_SPEC_JOIN))
		cgroup_signal(process->container->cgroup, SIGKILL);
}

void processes_reap(void)
{
	struct process *process;
	int wait_status;

	for (pid_t pid; (pid = waitpid(-1, &wait_status, WNOHANG)) > 0;)
		LIST_FOREACH(process, &processes, link)
			if (process->pid == pid && process->phase == PHASE_ALIVE)
				note_death(process, wait_status);
}

static struct alcove_ending describe_ending(const struct process *process)
{
	struct alcove_ending ending = {.code = (uint32_t)child_exit_code(process->wait_status)};

	if (WIFSIGNALED(process->wait_status))
		ending.flags |= ALCOVE_ENDING_SIGNAL;
	if (ending.code == ALCOVE_CODE_KILLED &&
	    cgroup_oom_kills(process->container->cgroup) > process->oom_kills_before)
		ending.flags |= ALCOVE_ENDING_OOM;
	if (ending.code == ALCOVE_CODE_KILLED && process->has_timed_out)
		ending.flags |= ALCOVE_ENDING_TIMEOUT;
	if (ending.code && storage_is_full())
		ending.flags |= ALCOVE_ENDING_DISK_FULL;
	return ending;
}

static bool must_flush_disk(const struct process *process)
{
	const struct spec *container = &process->container->spec;

	return !is_disk_doomed && !spec_find(container, ALCOVE_SPEC_ROOT) &&
	       (process->was_signalled || !spec_find(container, ALCOVE_SPEC_DISPOSABLE));
}

/* Each part is tried, whatever became of the one before. Only volumes make it fail. */
static int flush_zone(const struct process *process, struct alcove_ending *ending,
		      struct error *error)
{
	int result = stage_flush_volumes(error);

	if (!is_disk_doomed && export_conclude(&process->container->spec))
		ending->flags |= ALCOVE_ENDING_UNCHANGED;
	if (must_flush_disk(process) && !storage_flush())
		ending->flags |= ALCOVE_ENDING_UNFLUSHED;
	network_flush();
	return result;
}

static void report_end(const struct process *process)
{
	struct alcove_ending ending = describe_ending(process);
	struct error error;

	programs_report();
	if (process->number == ALCOVE_MAIN_PROCESS && flush_zone(process, &ending, &error) < 0)
		process_report_failure(process->number, &error);
	else if (process->failure.code)
		channel_report(ALCOVE_REPORT_FAILED, process->number, &process->failure,
			       sizeof(process->failure));
	else
		channel_report(ALCOVE_REPORT_ENDED, process->number, &ending, sizeof(ending));
}

/* Returns how many ms it may yet linger; if none, it has begun to drain. */
static int linger(struct process *process)
{
	uint64_t now = clock_monotonic_ms();

	/* Init holds a terminal open itself, so there is no end of file to wait for. */
	if (streams_have_output(&process->streams) && process->streams.master < 0 &&
	    now < process->linger_deadline_ms)
		return (int)(process->linger_deadline_ms - now);
	process->phase = PHASE_DRAINING;
	streams_drain(&process->streams);
	/* The first is followed by the flush, which is no part of its time. */
	if (streams_have_output(&process->streams) || process->number == ALCOVE_MAIN_PROCESS)
		channel_report(ALCOVE_REPORT_DIED, process->number, NULL, 0);
	return 0;
}

static bool has_execs(const struct process *main_process)
{
	const struct process *other;

	LIST_FOREACH(other, &processes, link)
		if (other != main_process && other->container == main_process->container)
			return true;
	return false;
}

/* Returns how many ms it has left, or -1U if there is nothing to wait for. */
static unsigned int enforce_deadline(struct process *process)
{
	if (!process->deadline_ms || process->has_timed_out || process->phase != PHASE_ALIVE)
		return -1U;

	uint64_t now = clock_monotonic_ms();

	if (now < process->deadline_ms)
		return (unsigned int)MIN(process->deadline_ms - now, INT_MAX);
	process->has_timed_out = true;
	kill_session(process->pid);
	return -1U;
}

int processes_settle(void)
{
	unsigned int sleep_ms = -1U;
	struct process *next;

	for (struct process *process = LIST_FIRST(&processes); process; process = next) {
		unsigned int allowed_ms = enforce_deadline(process);

		next = LIST_NEXT(process, link);
		sleep_ms = MIN(sleep_ms, allowed_ms);
		if (process->status >= 0)
			continue;
		unsigned int left_ms = process->phase == PHASE_LINGERING ? linger(process) : 0;

		if (left_ms)
			sleep_ms = MIN(sleep_ms, left_ms);
		/* The main process's end is the container's, so it waits for its execs' reports. */
		if (process->phase != PHASE_DRAINING || streams_have_output(&process->streams) ||
		    (is_main(process) && has_execs(process)))
			continue;
		report_end(process);
		release(process);
	}
	return (int)sleep_ms;
}

bool processes_may_freeze(void)
{
	const struct process *process;

	LIST_FOREACH(process, &processes, link)
		if (process->may_freeze && process->phase != PHASE_LINGERING)
			break;
	return process;
}

uint64_t processes_ms_to_deadline(void)
{
	uint64_t now = clock_monotonic_ms(), first = UINT64_MAX;
	const struct process *process;

	LIST_FOREACH(process, &processes, link) {
		if (process->phase != PHASE_ALIVE)
			return 0;
		if (process->deadline_ms)
			first = MIN(first, process->deadline_ms);
	}
	return first - MIN(first, now);
}
