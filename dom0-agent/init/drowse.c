/*
 * Linux has two kinds of timer. It lists the exact ones, which nearly every wait of a program's
 * uses. The coarse ones are not listed, so this makes sure that none of them can matter: nothing is
 * left to write, no connection has one, and no thread is in a call that could.
 */
#include "init/drowse.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <termios.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/watch.h"
#include "init/channel.h"
#include "init/container/cgroup.h"
#include "init/container/container.h"
#include "init/identity/identity.h"
#include "init/process.h"
#include "init/storage/rootfs.h"
#include "init/storage/stage.h"
#include "init/storage/storage.h"
#include "init/system.h"

/* A zone with more threads, sockets or timers than fit in this stays awake. */
#define MAX_FILE_BYTES (256 << 10)
#define TCP_NO_TIMER 0
#define TCP_TIME_WAIT_TIMER 3

static int verdict = -1;

static char *read_text(int folder, const char *path)
{
	struct error ignored;

	return file_read_text(folder, path, MAX_FILE_BYTES, &ignored);
}

/* A socket's time-out and a terminal's are coarse. */
static bool is_read_endless(pid_t thread, int number)
{
	scoped_memory char *path = memory_printf("/proc/%d/fd/%d", thread, number);
	char target[16] = "";

	if (readlink(path, target, sizeof(target) - 1) < 0)
		return false;
	if (!strncmp(target, "socket:", strlen("socket:")) ||
	    !strncmp(target, "/dev/pts/", strlen("/dev/pts/"))) {
		/* The flag is PIDFD_THREAD, which Debian 12's headers lack. */
		scoped_fd int process = pidfd_open(thread, O_EXCL);
		scoped_fd int fd = pidfd_getfd(process, number, 0);
		struct timeval limit;
		struct termios modes;

		if (!getsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, &(socklen_t){sizeof(limit)}))
			return !limit.tv_sec && !limit.tv_usec;
		return !tcgetattr(fd, &modes) && ((modes.c_lflag & ICANON) || !modes.c_cc[VTIME]);
	}
	return !strncmp(target, "pipe:", strlen("pipe:"));
}

/* Among 32-bit calls, these numbers too have no coarse timers. */
static bool is_asleep(pid_t thread)
{
	scoped_memory char *path = memory_printf("/proc/%d/syscall", thread);
	scoped_memory char *call = read_text(AT_FDCWD, path);
	char *rest = call;
	long number = call ? strtol(call, &rest, 10) : -1;

	switch (rest == call ? -1 : number) {
	case SYS_read:
	case SYS_accept:
	case SYS_accept4:
	case SYS_recvfrom:
	case SYS_recvmsg:
		return is_read_endless(thread, (int)strtol(rest, NULL, 16));
	case SYS_nanosleep:
	case SYS_clock_nanosleep:
	case SYS_restart_syscall:
	case SYS_futex:
	case SYS_poll:
	case SYS_ppoll:
	case SYS_select:
	case SYS_pselect6:
	case SYS_epoll_wait:
	case SYS_epoll_pwait:
	case SYS_epoll_pwait2:
	case SYS_wait4:
	case SYS_waitid:
	case SYS_pause:
	case SYS_rt_sigsuspend:
	case SYS_rt_sigtimedwait:
		return true;
	default:
		return false;
	}
}

/* The list leaves out any cgroup beneath. */
static bool are_all_asleep(int cgroup)
{
	scoped_memory char *counts = read_text(cgroup, "cgroup.stat");
	scoped_memory char *listing = counts && strstr(counts, "nr_descendants 0\n")
					      ? read_text(cgroup, "cgroup.threads")
					      : NULL;
	char *rest = listing;

	for (pid_t thread; rest && (thread = (pid_t)strtol(rest, &rest, 10)) > 0;)
		if (!is_asleep(thread))
			return false;
	return listing;
}

/* The sixth column of each line is its timer. */
static long count_untimed_sockets(const char *path)
{
	scoped_memory char *table = read_text(AT_FDCWD, path);
	char *rest = table;
	long count = 0;

	strsep(&rest, "\n");
	for (const char *line; (line = strsep(&rest, "\n")) && *line;) {
		int at = 0;

		(void)sscanf(line, "%*s %*s %*s %*s %*s %n", &at);

		long timer = strtol(line + at, NULL, 16);

		if (timer != TCP_NO_TIMER && timer != TCP_TIME_WAIT_TIMER)
			return INT32_MIN;
		count += timer == TCP_NO_TIMER;
	}
	return count;
}

/* The total is that of all namespaces, so one that is not listed also keeps the zone awake. */
static bool are_sockets_untimed(void)
{
	static const char key[] = " alloc ";
	scoped_memory char *totals = read_text(AT_FDCWD, "/proc/net/sockstat");
	const char *found = totals ? strstr(totals, key) : NULL;
	long total = found ? strtol(found + strlen(key), NULL, 10) : INT32_MAX;

	/* Listing them walks a large table. */
	return !total ||
	       count_untimed_sockets("/proc/net/tcp") + count_untimed_sockets("/proc/net/tcp6") >=
		       total;
}

/* A timer's name is on one line, and "[in FIRST to LAST nsecs]" on the next. */
static uint64_t ms_to_next_timer(void)
{
	scoped_memory char *list = read_text(AT_FDCWD, "/proc/timer_list");
	int64_t least_ns = list ? INT64_MAX : 0;
	char *rest = list;

	for (const char *line, *before = ""; (line = strsep(&rest, "\n")); before = line) {
		const char *delay = strstr(line, "[in ");

		if (delay && !strstr(before, ", tick_nohz_handler,") &&
		    !strstr(before, ", dl_task_timer,"))
			least_ns = MIN(least_ns, strtoll(delay + strlen("[in "), NULL, 10));
	}
	return (uint64_t)MAX(least_ns, 0) / NS_PER_MS;
}

/*
 * The second round writes what the journal's commit left behind. Host directories are left to the
 * kernel's own time, since dom0 would sync their whole file systems.
 */
static void flush_disks(void)
{
	for (int round = 0; round < 2; round++) {
		stage_sync_volumes();
		storage_flush();
	}
}

/* The twelfth column counts the requests that a disk has yet to answer. */
static bool is_storage_still(void)
{
	struct error ignored;

	system_set_sysctl("vm.stat_refresh=1", &ignored);

	scoped_memory char *counts = read_text(AT_FDCWD, "/proc/vmstat");
	scoped_memory char *disks = read_text(AT_FDCWD, "/proc/diskstats");
	char *rest = disks;

	for (const char *line; (line = strsep(&rest, "\n")) && *line;) {
		int at = 0;

		(void)sscanf(line, "%*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %n", &at);
		if (line[at] != '0')
			return false;
	}
	return disks && counts && strstr(counts, "\nnr_dirty 0\n") &&
	       strstr(counts, "\nnr_writeback 0\n");
}

/* A timer that fires meanwhile is only in the first list, and one that is set only in the second.
 */
static uint64_t find_free_ms(int cgroup, uint64_t cpu_us)
{
	uint64_t began_ms = clock_monotonic_ms(), first_ms = ms_to_next_timer();

	if (first_ms < ALCOVE_SHORTEST_DOZE_MS || !are_all_asleep(cgroup) || !are_sockets_untimed())
		return 0;
	flush_disks();
	if (!is_storage_still() || !are_all_asleep(cgroup))
		return 0;

	uint64_t second_ms = ms_to_next_timer();

	if (cgroup_usage(cgroup).cpu_us != cpu_us || clock_monotonic_ms() >= began_ms + first_ms)
		return 0;
	return MIN(first_ms, second_ms);
}

static void report(uint64_t free_ms)
{
	struct error ignored;
	const struct container *container = container_find(ALCOVE_MAIN_PROCESS, &ignored);
	struct alcove_drowsy answer = {.free_ms = container ? free_ms : 0};

	if (answer.free_ms)
		answer.usage = cgroup_usage(container->cgroup);
	channel_report(ALCOVE_REPORT_DROWSY, 0, &answer, sizeof(answer));
}

static void take_verdict(void *owner, uint32_t events)
{
	uint64_t free_ms = 0;

	(void)owner, (void)events;
	(void)!read(verdict, &free_ms, sizeof(free_ms));
	watch_close(&verdict);
	/* Init's own wait is a timer only while it lasts. */
	report(MIN(free_ms, processes_ms_to_deadline()));
}

/* In a process, since the disk may be slow. An engine, nested or not, has networks with timers. */
void drowse_consider(void)
{
	struct error ignored;
	const struct container *container = container_find(ALCOVE_MAIN_PROCESS, &ignored);
	int ends[2];

	if (verdict >= 0 || !container || rootfs_shows_whole_zone(&container->spec) ||
	    processes_may_freeze() || pipe2(ends, O_CLOEXEC)) {
		report(0);
		return;
	}
	identity_rest();

	uint64_t cpu_us = cgroup_usage(container->cgroup).cpu_us;

	if (!fork()) {
		/* Init's other descriptors would keep streams from ending. */
		dup2(ends[1], STDOUT_FILENO);
		dup2(container->cgroup, STDIN_FILENO);
		close_range(STDERR_FILENO + 1, ~0U, 0);

		uint64_t free_ms = find_free_ms(STDIN_FILENO, cpu_us);

		_exit(write(STDOUT_FILENO, &free_ms, sizeof(free_ms)) < 0);
	}
	close(ends[1]);
	verdict = ends[0];
	watch_set(verdict, EPOLLIN, take_verdict, NULL);
}

void drowse_rehearse(void)
{
	struct error ignored;
	const struct container *container = container_find(ALCOVE_MAIN_PROCESS, &ignored);
	pid_t pid = container ? fork() : -1;

	if (pid > 0)
		waitpid(pid, NULL, 0);
	if (pid)
		return;
	(void)is_asleep(1);
	(void)are_all_asleep(container->cgroup);
	(void)are_sockets_untimed();
	(void)ms_to_next_timer();
	(void)cgroup_usage(container->cgroup);
	flush_disks();
	(void)is_storage_still();
	_exit(EXIT_SUCCESS);
}
