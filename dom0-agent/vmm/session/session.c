#include "vmm/session/session.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

#include "lib/array.h"
#include "lib/clock.h"
#include "vmm/session/control.h"
#include "vmm/session/orders.h"
#include "vmm/session/process.h"

#define TIMEOUT_GRACE_MS 2000

static uint64_t boot_deadline(const struct session *session)
{
	return session->has_started || session->paused_at_ms ? 0 : session->boot_deadline_ms;
}

int session_timeout_ms(const struct session *session)
{
	uint64_t deadlines[] = {session->deadline_ms, boot_deadline(session),
				session->usage_deadline_ms};
	uint64_t first = UINT64_MAX;

	for (size_t i = 0; i < ARRAY_LENGTH(deadlines); i++)
		if (deadlines[i])
			first = MIN(first, deadlines[i]);
	if (first == UINT64_MAX)
		return -1;
	uint64_t now = clock_monotonic_ms();

	return first <= now ? 0 : (int)MIN(first - now, INT_MAX);
}

static bool has_passed(uint64_t deadline_ms)
{
	return deadline_ms && deadline_ms <= clock_monotonic_ms();
}

/* A zone that still answers gets a moment to pass on its last output and flush its disk. */
static void time_out(struct session *session)
{
	uint32_t signal_number = SIGKILL;
	struct error error;

	if (session->has_timed_out || !session->has_started || session->paused_at_ms ||
	    orders_send(session, ALCOVE_ORDER_SIGNAL, ALCOVE_MAIN_PROCESS, &signal_number,
			sizeof(signal_number), &error) < 0)
		session_end_timed_out(session);
	session->has_timed_out = true;
	session->deadline_ms = clock_monotonic_ms() + TIMEOUT_GRACE_MS;
}

void session_tick(struct session *session)
{
	struct error error;

	if (has_passed(session->deadline_ms))
		time_out(session);
	if (has_passed(boot_deadline(session))) {
		error_set(&error, ETIMEDOUT, "its init did not answer in time");
		session_fail(session, &error);
	}
	if (has_passed(session->usage_deadline_ms))
		control_answer_usage(session);
	if (vsock_flush(&session->machine->vsock, &error) < 0)
		session_fail(session, &error);
}

void session_set_paused(struct session *session, bool is_paused)
{
	if (is_paused == (session->paused_at_ms != 0))
		return;
	if (is_paused) {
		session->paused_at_ms = clock_monotonic_ms();
	} else {
		session->boot_deadline_ms += clock_monotonic_ms() - session->paused_at_ms;
		session->paused_at_ms = 0;
		if (session->is_init_ready)
			orders_wake(session);
	}
	vcpus_set_paused(session->vcpus, is_paused);
}

void session_end(struct session *session, enum vmm_reason reason, uint32_t code, const char *text)
{
	struct vmm_exit exit = process_make_exit(reason, code, text);

	processes_release_output(session);
	console_close(&session->machine->console, exit.text);
	/* With no record, the agent reports the zone as destroyed, which is all that is left to
	 * say. */
	if (session->exit_fd >= 0)
		(void)!pwrite(session->exit_fd, &exit, sizeof(exit), 0);
	processes_announce_end(session, &exit);
	control_answer_launch(session, exit.text[0] ? exit.text : "the zone ended as it started");
	_exit(0);
}

void session_end_timed_out(struct session *session)
{
	session_end(session, VMM_REASON_TIMEOUT, ALCOVE_CODE_KILLED,
		    "the zone ran for as long as --timeout allows");
}

void session_fail(struct session *session, const struct error *error)
{
	struct error story = *error;

	if (error->code == EFAULT)
		session_end(session, VMM_REASON_HOST_MEMORY, ALCOVE_CODE_KILLED,
			    "the host ran out of memory for zones; stop some, or overcommit less");
	if (error->code == ENOSPC) {
		error_wrap(&story, "the host's disk is full");
		session_end(session, VMM_REASON_DISK_FULL, ALCOVE_CODE_FAILED, story.message);
	}
	error_wrap(&story, session->has_started ? "the zone crashed" : "the zone did not boot");
	session_end(session, session->has_started ? VMM_REASON_PANIC : VMM_REASON_BOOT_FAILED,
		    ALCOVE_CODE_FAILED, story.message);
}
