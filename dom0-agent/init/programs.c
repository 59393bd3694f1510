/*
 * A short program would be gone before init looked it up, and waking a watcher for each would cost
 * it a tenth of its time. So the kernel's own records are read later, and put together.
 */
#include "init/programs.h"

#include <err.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/timerfd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/watch.h"
#include "init/channel.h"
#include "init/process_events.h"

#define NAME_BYTES 16 /* the kernel's, for a process */
#define UNKNOWN_UID UINT32_MAX
#define MOST_PIDS (4 << 20)
/* A report wakes init and the VMM, so after one, the next programs wait to go together. */
#define REST_MS 200

/* By pid. Zeros are root's, until some events are lost and a new era begins. */
static struct owner {
	uint32_t uid, era;
} *owners;
static uint32_t era;

/* Those that have their new name, and have not yet mapped their file. */
static struct starter {
	pid_t pid;
	char name[NAME_BYTES];
} *starters;
static size_t starter_count;

static struct alcove_program unsent[CHANNEL_MAX_EACH];
static size_t unsent_count, reported_count;
static int rest_timer = -1;
static bool is_listening, is_resting;

static uint32_t uid_of(pid_t pid)
{
	char path[32];
	struct stat folder;

	if (owners[pid].era == era)
		return owners[pid].uid;
	(void)snprintf(path, sizeof(path), "/proc/%d", pid);
	return stat(path, &folder) ? UNKNOWN_UID : folder.st_uid;
}

/* A page that is only read takes no memory. */
static void set_uid(pid_t pid, uint32_t uid)
{
	if (owners[pid].uid != uid || owners[pid].era != era)
		owners[pid] = (struct owner){uid, era};
}

static void send_unsent(void)
{
	if (unsent_count)
		channel_report_each(ALCOVE_REPORT_PROGRAM, unsent, sizeof(*unsent), unsent_count);
	unsent_count = 0;
}

/* "/usr/bin/git"; or with the name that it was called by, "/bin/busybox (ls)". */
static void add_program(uint32_t uid, const char *path, const char *name)
{
	struct alcove_program *program = &unsent[unsent_count++];
	int room = (int)(sizeof(program->text) - NAME_BYTES - sizeof(" ()"));

	*program = (struct alcove_program){.uid = uid};
	(void)snprintf(program->text, sizeof(program->text),
		       name && strncmp(basename(path), name, NAME_BYTES - 1) ? "%.*s (%s)" : "%.*s",
		       room, path, name);
	reported_count++;
	if (unsent_count == CHANNEL_MAX_EACH)
		send_unsent();
}

static void conclude_start(pid_t pid, const char *path)
{
	for (struct starter *each = starters; each < starters + starter_count; each++) {
		if (each->pid != pid)
			continue;
		add_program(uid_of(pid), path, each->name);
		*each = starters[--starter_count];
		return;
	}
}

static void begin_start(pid_t pid, const char *name)
{
	conclude_start(pid, "(gone)");
	starters = memory_resize(starters, ++starter_count * sizeof(*starters));
	starters[starter_count - 1].pid = pid;
	(void)snprintf(starters[starter_count - 1].name, NAME_BYTES, "%s", name);
}

static void take_event(const struct process_event *event)
{
	switch (event->kind) {
	case PROCESS_FORKED:
		set_uid(event->pid, uid_of(event->parent));
		break;
	case PROCESS_CHANGED_USER:
		set_uid(event->pid, event->uid);
		break;
	case PROCESS_EXECUTES:
		begin_start(event->pid, event->text);
		break;
	case PROCESS_MAPPED_CODE:
		/* The program comes before its linker, but after a stack that may hold code. */
		if (*event->text != '[' && strcmp(event->text, "//anon") != 0)
			conclude_start(event->pid, event->text);
		break;
	case PROCESS_ENDED:
		conclude_start(event->pid, "(gone)");
		break;
	case PROCESS_EVENTS_LOST:
		era++;
		add_program(UNKNOWN_UID, "(lost)", NULL);
		break;
	}
}

void programs_report(void)
{
	if (is_listening)
		process_events_read(take_event);
	send_unsent();
}

static void rest(void)
{
	if (!is_resting)
		process_events_ring_for_programs(false);
	is_resting = true;
	reported_count = 0;
	timerfd_settime(rest_timer, 0,
			&(struct itimerspec){.it_value.tv_nsec = REST_MS * NS_PER_MS}, NULL);
}

static void hear(void)
{
	programs_report();
	if (reported_count && !is_resting)
		rest();
}

static void end_rest(void *owner, uint32_t events)
{
	(void)owner, (void)events;
	programs_report();
	if (reported_count) {
		rest();
		return;
	}
	is_resting = false;
	process_events_ring_for_programs(true);
	/* For one that began just before the bell was on. */
	hear();
}

int programs_prepare(struct error *error)
{
	is_listening = process_events_open(hear);
	if (!is_listening)
		return 0;
	owners = mmap(NULL, MOST_PIDS * sizeof(*owners), PROT_READ | PROT_WRITE,
		      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	rest_timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
	if (owners == MAP_FAILED || rest_timer < 0)
		return error_from_errno(error, "cannot watch for programs");
	watch_set(rest_timer, EPOLLIN | EPOLLET, end_rest, NULL);
	return 0;
}

void programs_choose(bool are_wanted)
{
	if (are_wanted && !is_listening)
		warnx("this kernel lacks the process connector or perf, so no programs are reported");
	if (!are_wanted && is_listening) {
		process_events_stop();
		is_listening = false;
	}
}
