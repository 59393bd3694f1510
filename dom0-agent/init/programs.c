/*
 * The kernel's process connector gives only a pid, and a short program would be gone before init
 * looked it up. So each CPU has a real-time watcher, which hears only that CPU's events, and runs
 * before the new program does.
 */
#include "init/programs.h"

#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <linux/cn_proc.h>
#include <linux/connector.h>
#include <linux/filter.h>
#include <linux/netlink.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/timerfd.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/scope.h"
#include "base/watch.h"
#include "init/channel.h"

#define EVENT_OFFSET(member)                                                                       \
	(NLMSG_LENGTH(sizeof(struct cn_msg)) + offsetof(struct proc_event, member))
#define NAME_BYTES 16 /* the kernel's, for a process */
#define UNKNOWN_UID UINT32_MAX
/* A report wakes init and the VMM, so after one, the next programs wait to go together. */
#define REST_MS 200
#define PIPE_BYTES (512 << 10) /* for 15,000 programs a second */

static int rest_timer = -1;
static int connector = -1;
static int sightings = -1;

static int open_connector(void)
{
	return socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_CONNECTOR);
}

/* "/usr/bin/git"; or with the name that it was called by, "/bin/busybox (ls)". */
static struct alcove_program describe(pid_t pid)
{
	struct alcove_program program = {.uid = UNKNOWN_UID, .text = "(gone)"};
	char path[sizeof(program.text) - NAME_BYTES - sizeof(" ()")] = "",
						      name[NAME_BYTES + 1] = "";
	char folder_path[32];
	struct stat owner;

	(void)snprintf(folder_path, sizeof(folder_path), "/proc/%d", pid);

	scoped_fd int folder = open(folder_path, O_PATH);
	scoped_fd int comm = openat(folder, "comm", O_RDONLY);

	if (fstat(folder, &owner) < 0 || read(comm, name, NAME_BYTES) <= 0 ||
	    readlinkat(folder, "exe", path, sizeof(path) - 1) < 0)
		return program;
	name[strcspn(name, "\n")] = '\0';
	program.uid = owner.st_uid;
	(void)snprintf(program.text, sizeof(program.text),
		       strncmp(basename(path), name, NAME_BYTES - 1) ? "%s (%s)" : "%s", path,
		       name);
	return program;
}

static int listen_to(int cpu)
{
	/* A filter loads big-endian words. */
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, EVENT_OFFSET(what)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, htonl(PROC_EVENT_EXEC), 0, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, EVENT_OFFSET(cpu)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, htonl((uint32_t)cpu), 0, 1),
		BPF_STMT(BPF_RET | BPF_K, UINT32_MAX),
		BPF_STMT(BPF_RET | BPF_K, 0),
	};
	struct sock_fprog filter = {ARRAY_LENGTH(steps), steps};
	struct sockaddr_nl address = {.nl_family = AF_NETLINK, .nl_groups = CN_IDX_PROC};
	scoped_fd int fd = open_connector();

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof(filter)) < 0 ||
	    bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		return -1;
	return take_fd(&fd);
}

static _Noreturn void watch_cpu(int events, int output)
{
	for (;;) {
		char message[EVENT_OFFSET(event_data.exec.process_tgid) + sizeof(pid_t)];
		pid_t pid;

		if (recv(events, message, sizeof(message), 0) != sizeof(message))
			continue;
		memcpy(&pid, message + sizeof(message) - sizeof(pid), sizeof(pid));

		struct alcove_program program = describe(pid);

		if (write(output, &program, sizeof(program)) < 0)
			_exit(EXIT_FAILURE);
	}
}

static int start_watcher(int cpu, int output)
{
	scoped_fd int events = listen_to(cpu);
	pid_t pid = events < 0 ? -1 : fork();
	cpu_set_t only;

	if (pid == 0)
		watch_cpu(events, output);
	CPU_ZERO(&only);
	CPU_SET(cpu, &only);
	if (pid < 0 || sched_setaffinity(pid, sizeof(only), &only) < 0)
		return -1;
	return sched_setscheduler(pid, SCHED_FIFO, &(struct sched_param){.sched_priority = 1});
}

void programs_report(void)
{
	struct alcove_program seen[CHANNEL_MAX_EACH];
	ssize_t got;

	while ((got = read(sightings, seen, sizeof(seen))) > 0) {
		channel_report_each(ALCOVE_REPORT_PROGRAM, seen, sizeof(*seen),
				    got / sizeof(*seen));
		if ((size_t)got < sizeof(seen))
			break;
	}
}

static void take_sightings(void *owner, uint32_t events)
{
	(void)owner;
	if (!(events & EPOLLIN)) {
		watch_close(&sightings);
		return;
	}
	programs_report();
	timerfd_settime(rest_timer, 0,
			&(struct itimerspec){.it_value.tv_nsec = REST_MS * NS_PER_MS}, NULL);
}

static void await_sightings(void *owner, uint32_t events)
{
	(void)owner, (void)events;
	watch_set(sightings, EPOLLIN | EPOLLET | EPOLLONESHOT, take_sightings, NULL);
}

int programs_prepare(struct error *error)
{
	cpu_set_t cpus;
	int ends[2];

	connector = open_connector();
	if (connector < 0)
		return 0;
	rest_timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
	if (rest_timer < 0 || pipe2(ends, O_CLOEXEC) < 0 ||
	    sched_getaffinity(0, sizeof(cpus), &cpus) < 0)
		return error_from_errno(error, "cannot watch for programs");

	scoped_fd int output = ends[1];

	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &cpus) && start_watcher(cpu, output) < 0)
			return error_from_errno(error, "cannot watch CPU %d for programs", cpu);
	sightings = ends[0];
	fcntl(sightings, F_SETFL, O_NONBLOCK);
	fcntl(sightings, F_SETPIPE_SZ, PIPE_BYTES);
	watch_set(rest_timer, EPOLLIN | EPOLLET, await_sightings, NULL);
	await_sightings(NULL, 0);
	return 0;
}

/* One socket's request turns the events on for all of them. */
void programs_start(void)
{
	enum proc_cn_mcast_op operation = PROC_CN_MCAST_LISTEN;
	struct cn_msg request = {.id = {CN_IDX_PROC, CN_VAL_PROC}, .len = sizeof(operation)};
	struct nlmsghdr header = {.nlmsg_len = NLMSG_LENGTH(sizeof(request) + sizeof(operation)),
				  .nlmsg_type = NLMSG_DONE};
	struct iovec parts[] = {{&header, sizeof(header)},
				{&request, sizeof(request)},
				{&operation, sizeof(operation)}};

	if (sendmsg(connector,
		    &(struct msghdr){.msg_iov = parts, .msg_iovlen = ARRAY_LENGTH(parts)}, 0) < 0)
		warnx("this kernel has no process connector, so no programs are reported");
}
