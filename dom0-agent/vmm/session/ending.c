#include "vmm/session/ending.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/units.h"
#include "base/watch.h"
#include "vmm/session/orders.h"
#include "vmm/session/process.h"

#define PATIENCE_MS 10000
/* Killing a large workload takes a while, and shows no work. */
#define PATIENCE_MS_PER_GIB 1000
/* A zone has no more to flush than its memory holds. Journals and small requests add to that. */
#define BELIEVABLE_BYTES_PER_RAM_BYTE 4

static uint64_t milliseconds(struct timeval time)
{
	return (uint64_t)time.tv_sec * 1000 + (uint64_t)time.tv_usec / 1000;
}

static struct patience_sample take_sample(struct session *session)
{
	struct machine *machine = session->machine;
	bool is_dry = shortage_is_pool_nearly_dry(&machine->shortage);
	bool is_short = (is_dry && machine->disks.serving) || machine->shortage.memory_waiters ||
			machine->shortage.disk_waiters;
	struct rusage usage = {0};

	getrusage(RUSAGE_SELF, &usage);
	return (struct patience_sample){
		.time_ms = clock_monotonic_ms(),
		.cpu_ms = milliseconds(usage.ru_utime) + milliseconds(usage.ru_stime),
		.preemptions = (uint64_t)usage.ru_nivcsw,
		.work_bytes = machine_measure_work(machine),
		.is_served = machine->disks.serving && !is_short,
		.is_held_up = session->is_paused ||
			      ((is_short || session->is_log_full) && !session->is_urgent),
	};
}

void ending_await_boot(struct session *session, uint64_t limit_ms)
{
	/* Filling a new volume may be any amount of work. */
	session->patience = patience_begin(
		limit_ms, UINT64_MAX, (struct patience_sample){.time_ms = clock_monotonic_ms()});
}

/* Records the end, tells everyone who waits, and exits, which destroys the zone. */
static _Noreturn void record_and_exit(struct session *session, enum vmm_reason reason,
				      uint32_t code, const char *text)
{
	processes_release_output(session);

	struct vmm_exit exit = process_make_exit(
		reason, code,
		session->is_log_full && !*text ? "the host had no room for the end of the log"
					       : text);

	exit.flags = (session->is_unchanged ? VMM_EXIT_UNCHANGED : 0) |
		     (session->has_started ? 0 : VMM_EXIT_UNSTARTED);
	if (session->is_log_full)
		processes_release_unlogged(session);
	session->is_log_full = false;
	console_close(&session->machine->console, exit.text);
	/* With no record, the agent reports the zone as destroyed, which is all that is left to
	 * say. */
	if (session->exit_fd >= 0)
		(void)!pwrite(session->exit_fd, &exit, sizeof(exit), 0);
	processes_announce_end(session, &exit);
	session_answer_launch(session, exit.text[0] ? exit.text : "the zone ended as it started");
	if ((session->log_sync_ms || session->is_log_syncing) && !session->machine->disk.is_doomed)
		zone_log_sync(session->log);
	/* A touch of missing memory may have left the stack halfway through something. */
	if (reason != VMM_REASON_HOST_MEMORY || session->asked_reason)
		stack_leave(&session->machine->net.stack);
	/* With no record, this is all that the agent learns. */
	_exit(session->exit_fd < 0 && exit.text[0]);
}

void ending_fail(struct session *session, const struct error *error)
{
	struct error story = *error;

	if (error->code == EFAULT)
		record_and_exit(
			session, VMM_REASON_HOST_MEMORY, ALCOVE_CODE_KILLED,
			"the host ran out of memory for zones; stop some, or overcommit less");
	if (error->code == EHWPOISON)
		record_and_exit(
			session, VMM_REASON_HOST_MEMORY, ALCOVE_CODE_KILLED,
			"the host's RAM has a hardware error in a page of this zone; the page is retired");
	error_wrap(&story, session->has_started	  ? "the zone crashed"
			   : session->is_restored ? "the zone cannot be restored"
						  : "the zone did not boot");
	record_and_exit(session, session->has_started ? VMM_REASON_PANIC : VMM_REASON_BOOT_FAILED,
			ALCOVE_CODE_FAILED, story.message);
}

void ending_record_own_death(const struct session *session, const char *cause)
{
	char text[VMM_TEXT_BYTES];

	(void)snprintf(text, sizeof(text), "the zone's VMM ended: %s", cause);

	struct vmm_exit exit =
		process_make_exit(session->has_started ? VMM_REASON_PANIC : VMM_REASON_BOOT_FAILED,
				  ALCOVE_CODE_FAILED, text);

	exit.flags = session->has_started ? 0 : VMM_EXIT_UNSTARTED;
	if (session->exit_fd >= 0)
		(void)!pwrite(session->exit_fd, &exit, sizeof(exit), 0);
}

void ending_suspend(struct session *session)
{
	record_and_exit(session, VMM_REASON_SUSPENDED, ALCOVE_CODE_FAILED,
			"the zone was suspended");
}

static const char *story_of(enum vmm_reason reason)
{
	if (reason == VMM_REASON_TIMEOUT)
		return "the zone ran for as long as --timeout allows";
	if (reason == VMM_REASON_HOST_MEMORY)
		return "the zone used up the host's memory for zones, and none came back";
	return "";
}

static _Noreturn void end_as_asked(struct session *session, enum vmm_reason otherwise,
				   const char *trouble)
{
	enum vmm_reason reason = session->asked_reason ?: otherwise;
	const char *story = story_of(reason);
	struct error text;

	error_set(&text, 0, "%s%s%s", story, *story && *trouble ? "; " : "", trouble);
	record_and_exit(session, reason, ALCOVE_CODE_KILLED, text.message);
}

void ending_begin(struct session *session, enum vmm_reason reason, uint32_t flags)
{
	struct machine *machine = session->machine;
	uint32_t order = flags & VMM_DISPOSABLE ? ALCOVE_END_DISPOSABLE : 0;
	uint64_t ram_bytes = machine->memory.bytes;
	struct error error;

	session->is_urgent |= (flags & VMM_URGENT) != 0;
	if (flags & VMM_DISPOSABLE)
		machine->disk.is_doomed = true;
	if (machine->shortage.is_ending)
		return;
	shortage_begin_ending(&machine->shortage);
	session->deadline_ms = 0;
	if (session->verdict.reason)
		return;
	session->asked_reason = reason;
	/* It has mounted nothing yet. */
	if (!session->is_init_ready)
		end_as_asked(session, VMM_REASON_SIGNAL, "");
	barrier_lift(&machine->barrier);
	(void)orders_send(session, ALCOVE_ORDER_END, 0, &order, sizeof(order), &error);
	/* First, so that a paused workload gets next to no time. */
	if (vsock_flush(&machine->vsock, &error) < 0)
		ending_fail(session, &error);
	processes_set_paused(session, false);
	session->patience =
		patience_begin(PATIENCE_MS + ram_bytes / GIB * PATIENCE_MS_PER_GIB,
			       ram_bytes * BELIEVABLE_BYTES_PER_RAM_BYTE, take_sample(session));
}

static void end_if_logged(struct session *session)
{
	const struct vmm_exit *verdict = &session->verdict;

	if (!verdict->reason || (session->is_log_full && !session->is_urgent))
		return;
	if (session->asked_reason)
		end_as_asked(session, 0, verdict->code == ALCOVE_CODE_FAILED ? verdict->text : "");
	record_and_exit(session, verdict->reason, verdict->code, verdict->text);
}

void ending_conclude(struct session *session, enum vmm_reason reason, uint32_t code,
		     const char *text)
{
	if (session->verdict.reason)
		return;
	session->verdict = process_make_exit(reason, code, text);
	session->patience.limit_ms = session->deadline_ms = 0;
	processes_release_output(session);
	end_if_logged(session);
	vcpus_set_paused(session->vcpus, true);
}

static _Noreturn void give_up(struct session *session)
{
	const struct shortage *shortage = &session->machine->shortage;
	struct error error;

	if (!shortage->is_ending) {
		error_set(&error, ETIMEDOUT, "its init did not answer in time");
		ending_fail(session, &error);
	}
	error_set(&error, 0, VMM_CUT_SHORT_TEXT ", since %s",
		  shortage->disk_waiters ? "the host's disk is full"
		  : shortage->memory_waiters || shortage_is_pool_nearly_dry(shortage)
			  ? "the host has no memory left"
			  : "it made no progress");
	end_as_asked(session, VMM_REASON_DESTROYED, error.message);
}

void ending_tick(struct session *session)
{
	struct patience *patience = &session->patience;

	end_if_logged(session);
	if (session->has_started && !session->machine->shortage.is_ending)
		patience->limit_ms = 0;
	if (patience->limit_ms &&
	    clock_monotonic_ms() >= patience->last.time_ms + PATIENCE_STEP_MS &&
	    !patience_lasts(patience, take_sample(session)))
		give_up(session);
}

static void heed_signal(void *owner, uint32_t events)
{
	struct session *session = owner;

	(void)events;
	watch_close(&session->signals);
	ending_begin(session, VMM_REASON_DESTROYED, VMM_URGENT);
}

int ending_heed_signals(struct session *session, struct error *error)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigprocmask(SIG_SETMASK, &signals, NULL);
	session->signals = signalfd(-1, &signals, 0);
	if (session->signals < 0)
		return error_from_errno(error, "cannot watch for signals");
	watch_set(session->signals, EPOLLIN, heed_signal, session);
	return 0;
}
