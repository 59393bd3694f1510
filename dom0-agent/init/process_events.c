/*
 * perf has a ring of records for each CPU, with names and paths but no users. The process connector
 * has the changes of user, and also serves as the bell.
 */
#include "init/process_events.h"

#include <alcove/hypercall.h>
#include <errno.h>
#include <limits.h>
#include <linux/cn_proc.h>
#include <linux/connector.h>
#include <linux/netlink.h>
#include <linux/perf_event.h>
#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/watch.h"

#define RING_BYTES (256 << 10) /* for about 500 programs */
#define SOCKET_BYTES (2 << 20)
#define MOST_ROUNDS 8 /* a flood rings again by itself */
#define NOTHING UINT64_MAX

/* Each ends with its time. */
union record {
	struct perf_event_header header;
	struct {
		struct perf_event_header header;
		uint32_t pid, parent, thread;
	} task;
	struct {
		struct perf_event_header header;
		uint32_t pid, thread;
		char name[16];
	} comm;
	struct {
		struct perf_event_header header;
		uint32_t pid, thread;
		uint64_t address, bytes, offset;
		char path[PATH_MAX + sizeof(uint64_t)];
	} mmap;
};

static struct pollfd ring_fds[ALCOVE_MAX_VCPUS];
static struct perf_event_mmap_page *rings[ALCOVE_MAX_VCPUS];
static size_t ring_count;
static int connector = -1, crowding = -1;
static struct proc_event next_change; /* unless its time is 0 */
static uint64_t last_message_ns;
static void (*tell_reader)(void);

static bool open_ring(int cpu)
{
	struct perf_event_attr wanted = {
		.size = sizeof(wanted),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.comm = true,
		.comm_exec = true,
		.mmap = true,
		.task = true,
		.sample_id_all = true,
		.sample_type = PERF_SAMPLE_TIME,
		.use_clockid = true,
		.clockid = CLOCK_MONOTONIC,
		.watermark = true,
		.wakeup_watermark = RING_BYTES / 4,
	};
	int fd = (int)syscall(SYS_perf_event_open, &wanted, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);

	ring_fds[ring_count] = (struct pollfd){.fd = fd, .events = POLLIN};
	rings[ring_count] = mmap(NULL, (size_t)getpagesize() + RING_BYTES, PROT_READ | PROT_WRITE,
				 MAP_SHARED, fd, 0);
	return rings[ring_count++] != MAP_FAILED;
}

static void copy_from_ring(const struct perf_event_mmap_page *ring, uint64_t offset, void *to,
			   size_t bytes)
{
	const char *data = (const char *)ring + ring->data_offset;
	size_t start = (ring->data_tail + offset) % RING_BYTES;
	size_t first = MIN(bytes, RING_BYTES - start);

	memcpy(mempcpy(to, data + start, first), data, bytes - first);
}

static uint64_t time_of_next_record(const struct perf_event_mmap_page *ring)
{
	struct perf_event_header header;
	uint64_t time_ns;

	if (__atomic_load_n(&ring->data_head, __ATOMIC_ACQUIRE) == ring->data_tail)
		return NOTHING;
	copy_from_ring(ring, 0, &header, sizeof(header));
	copy_from_ring(ring, header.size - sizeof(time_ns), &time_ns, sizeof(time_ns));
	return time_ns;
}

static void pass_record(struct perf_event_mmap_page *ring,
			void (*take)(const struct process_event *))
{
	static union record record;

	copy_from_ring(ring, 0, &record.header, sizeof(record.header));
	copy_from_ring(ring, 0, &record, MIN(record.header.size, sizeof(record)));
	__atomic_store_n(&ring->data_tail, ring->data_tail + record.header.size, __ATOMIC_RELEASE);

	uint32_t type = record.header.type;
	pid_t pid = (pid_t)record.task.pid;

	if (type == PERF_RECORD_LOST)
		take(&(struct process_event){.kind = PROCESS_EVENTS_LOST});
	/* A process that has been reaped has the pid -1. */
	else if (pid <= 0)
		return;
	else if (type == PERF_RECORD_COMM && (record.header.misc & PERF_RECORD_MISC_COMM_EXEC))
		take(&(struct process_event){PROCESS_EXECUTES, pid, .text = record.comm.name});
	else if (type == PERF_RECORD_MMAP)
		take(&(struct process_event){PROCESS_MAPPED_CODE, pid, .text = record.mmap.path});
	else if (type == PERF_RECORD_FORK && record.task.thread == record.task.pid)
		take(&(struct process_event){PROCESS_FORKED, pid,
					     .parent = (pid_t)record.task.parent});
	else if (type == PERF_RECORD_EXIT && record.task.thread == record.task.pid)
		take(&(struct process_event){PROCESS_ENDED, .pid = pid});
}

static void fetch_change(void (*take)(const struct process_event *))
{
	char message[NLMSG_LENGTH(sizeof(struct cn_msg) + sizeof(next_change))];

	do {
		ssize_t got = recv(connector, message, sizeof(message), MSG_DONTWAIT);

		next_change = (struct proc_event){0};
		if (got < 0 && errno != ENOBUFS)
			return;
		if (got < 0)
			take(&(struct process_event){.kind = PROCESS_EVENTS_LOST});
		else
			memcpy(&next_change, message + NLMSG_LENGTH(sizeof(struct cn_msg)),
			       sizeof(next_change));
		last_message_ns = MAX(last_message_ns, next_change.timestamp_ns);
	} while (next_change.what != PROC_EVENT_UID);
}

/* Whatever led to a record from before now has its own record by now, on whichever CPU. */
static void read_until(uint64_t now_ns, void (*take)(const struct process_event *))
{
	for (;;) {
		uint64_t first_ns = next_change.timestamp_ns ?: NOTHING;
		struct perf_event_mmap_page *first = NULL;

		for (size_t i = 0; i < ring_count; i++) {
			uint64_t time_ns = time_of_next_record(rings[i]);

			if (time_ns < first_ns) {
				first_ns = time_ns;
				first = rings[i];
			}
		}
		if (first_ns > now_ns)
			return;
		if (first) {
			pass_record(first, take);
			continue;
		}
		take(&(struct process_event){PROCESS_CHANGED_USER,
					     next_change.event_data.id.process_tgid,
					     .uid = next_change.event_data.id.e.euid});
		fetch_change(take);
	}
}

/* Reading the connector also takes its bells, so this goes on until none can have come too late. */
void process_events_read(void (*take)(const struct process_event *event))
{
	uint64_t now_ns;
	int rounds = 0;

	/* Linux tells of a loss only with the next record, and there may be none. */
	for (size_t i = 0; i < ring_count; i++)
		if (rings[i]->data_head - rings[i]->data_tail > RING_BYTES - sizeof(union record))
			take(&(struct process_event){.kind = PROCESS_EVENTS_LOST});

	do {
		now_ns = clock_read_ns(CLOCK_MONOTONIC);
		if (!next_change.timestamp_ns)
			fetch_change(take);
		read_until(now_ns, take);
	} while (last_message_ns > now_ns && ++rounds < MOST_ROUNDS);
}

/* Since Linux 6.6 the request also says which events. Debian 12's headers lack its form. */
static bool ask_connector(enum proc_cn_mcast_op operation, uint32_t events)
{
	uint32_t wish[] = {operation, events};
	struct cn_msg request = {.id = {CN_IDX_PROC, CN_VAL_PROC}, .len = sizeof(wish)};
	struct nlmsghdr header = {.nlmsg_len = NLMSG_LENGTH(sizeof(request) + sizeof(wish)),
				  .nlmsg_type = NLMSG_DONE};
	struct iovec parts[] = {
		{&header, sizeof(header)}, {&request, sizeof(request)}, {wish, sizeof(wish)}};

	return sendmsg(connector,
		       &(struct msghdr){.msg_iov = parts, .msg_iovlen = ARRAY_LENGTH(parts)},
		       0) > 0;
}

void process_events_ring_for_programs(bool rings_bell)
{
	ask_connector(PROC_CN_MCAST_LISTEN, PROC_EVENT_UID | (rings_bell ? PROC_EVENT_EXEC : 0));
}

static void hear_bell(void *owner, uint32_t events)
{
	(void)owner, (void)events;
	tell_reader();
}

static void hear_guard(void *owner, uint32_t events)
{
	eventfd_t count;

	(void)owner, (void)events;
	eventfd_read(crowding, &count);
	tell_reader();
	sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
}

/* Puts init ahead of a workload that could otherwise hide a program in a flood of records. */
static _Noreturn void guard_rings(void)
{
	struct sched_param ahead = {.sched_priority = 1};

	sched_setscheduler(0, SCHED_FIFO, &ahead);
	while (poll(ring_fds, ring_count, -1) > 0 || errno == EINTR) {
		sched_setscheduler(1, SCHED_FIFO | SCHED_RESET_ON_FORK, &ahead);
		eventfd_write(crowding, 1);
	}
	_exit(EXIT_FAILURE);
}

bool process_events_open(void (*hear)(void))
{
	struct sockaddr_nl address = {.nl_family = AF_NETLINK, .nl_groups = CN_IDX_PROC};
	cpu_set_t cpus;

	tell_reader = hear;
	crowding = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
	connector = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_CONNECTOR);
	if (crowding < 0 || bind(connector, (struct sockaddr *)&address, sizeof(address)) < 0 ||
	    setsockopt(connector, SOL_SOCKET, SO_RCVBUFFORCE, &(int){SOCKET_BYTES}, sizeof(int)) ||
	    sched_getaffinity(0, sizeof(cpus), &cpus) < 0)
		return false;
	for (int cpu = 0; cpu < ALCOVE_MAX_VCPUS; cpu++)
		if (CPU_ISSET(cpu, &cpus) && !open_ring(cpu))
			return false;
	if (!ask_connector(PROC_CN_MCAST_LISTEN, PROC_EVENT_UID | PROC_EVENT_EXEC))
		return false;
	if (!fork())
		guard_rings();
	watch_set(connector, EPOLLIN, hear_bell, NULL);
	watch_set(crowding, EPOLLIN, hear_guard, NULL);
	return true;
}

void process_events_stop(void)
{
	for (size_t i = 0; i < ring_count; i++)
		ioctl(ring_fds[i].fd, PERF_EVENT_IOC_DISABLE, 0);
	ask_connector(PROC_CN_MCAST_IGNORE, 0);
	watch_clear(connector);
}
