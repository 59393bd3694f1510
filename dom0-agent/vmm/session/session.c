#include "vmm/session/session.h"

#include <errno.h>
#include <limits.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/watch.h"
#include "vmm/session/control.h"
#include "vmm/session/ending.h"
#include "vmm/session/orders.h"
#include "vmm/session/process.h"
#include "vmm/session/wall_clock.h"

#define LOG_RETRY_MS 250
/* With a second for the sync itself, a power cut loses five seconds of the log at most. */
#define LOG_SYNC_MS 4000

int session_timeout_ms(const struct session *session)
{
	const struct patience *patience = &session->patience;
	uint64_t deadlines[] = {session->deadline_ms, session->usage_deadline_ms,
				session->log_retry_ms, session->log_sync_ms,
				patience->limit_ms ? patience->last.time_ms + PATIENCE_STEP_MS : 0};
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

static void take_nudge(void *owner, uint32_t events)
{
	struct session *session = owner;

	(void)events;
	watch_close(&session->nudge);
	session->is_nudged = false;
}

/* For a vCPU's thread, which the main loop's sleep knows nothing of. */
static void set_deadline(struct session *session, uint64_t *deadline_ms, uint64_t delay_ms)
{
	if (*deadline_ms)
		return;
	*deadline_ms = clock_monotonic_ms() + delay_ms;
	if (!session->is_nudged && (session->nudge = eventfd(1, 0)) >= 0) {
		session->is_nudged = true;
		watch_set(session->nudge, EPOLLIN, take_nudge, session);
	}
}

bool session_log(struct session *session, enum stream_type stream, const char *bytes, size_t length)
{
	if (!session->log)
		return true;
	if (session->is_log_full || zone_log_append(session->log, stream, bytes, length) < 0) {
		session->is_log_full = true;
		set_deadline(session, &session->log_retry_ms, LOG_RETRY_MS);
	} else if (session->is_log_durable) {
		set_deadline(session, &session->log_sync_ms, LOG_SYNC_MS);
	}
	return !session->is_log_full;
}

static void retry_log(struct session *session)
{
	session->is_log_full = false;
	session->log_retry_ms = 0;
	process_release_output(process_find(session, ALCOVE_MAIN_PROCESS));
}

static void *sync_log(void *argument)
{
	struct session *session = argument;

	zone_log_sync(session->log);
	session->is_log_syncing = false;
	return NULL;
}

/* In a thread, so that a slow disk holds up neither the zone nor the agent. */
static void begin_log_sync(struct session *session)
{
	pthread_t thread;

	session->log_sync_ms = clock_monotonic_ms() + LOG_RETRY_MS;
	if (atomic_exchange(&session->is_log_syncing, true))
		return;
	if (pthread_create(&thread, NULL, sync_log, session)) {
		session->is_log_syncing = false;
		return;
	}
	pthread_detach(thread);
	session->log_sync_ms = 0;
}

void session_tick(struct session *session)
{
	struct error error;

	if (has_passed(session->deadline_ms))
		ending_begin(session, VMM_REASON_TIMEOUT, 0);
	if (has_passed(session->log_retry_ms))
		retry_log(session);
	if (has_passed(session->log_sync_ms))
		begin_log_sync(session);
	if (has_passed(session->usage_deadline_ms))
		control_answer_usage(session);
	ending_tick(session);
	if (vsock_flush(&session->machine->vsock, &error) < 0)
		session_fail(session, &error);
}

void session_set_paused(struct session *session, bool is_paused)
{
	if (is_paused == session->is_paused)
		return;
	session->is_paused = is_paused;
	if (!is_paused && session->is_init_ready) {
		orders_wake(session);
		wall_clock_compare(session);
	}
	vcpus_set_paused(session->vcpus, is_paused);
}

void session_end(struct session *session, enum vmm_reason reason, uint32_t code, const char *text)
{
	processes_release_output(session);

	struct vmm_exit exit = process_make_exit(
		reason, code,
		session->is_log_full && !*text ? "the host had no room for the end of the log"
					       : text);

	if (session->is_log_full)
		processes_release_unlogged(session);
	session->is_log_full = false;
	console_close(&session->machine->console, exit.text);
	/* With no record, the agent reports the zone as destroyed, which is all that is left to
	 * say. */
	if (session->exit_fd >= 0)
		(void)!pwrite(session->exit_fd, &exit, sizeof(exit), 0);
	processes_announce_end(session, &exit);
	control_answer_launch(session, exit.text[0] ? exit.text : "the zone ended as it started");
	if ((session->log_sync_ms || session->is_log_syncing) && !session->machine->disk.is_doomed)
		zone_log_sync(session->log);
	/* With no record, this is all that the agent learns. */
	_exit(session->exit_fd < 0 && exit.text[0]);
}

void session_fail(struct session *session, const struct error *error)
{
	struct error story = *error;

	if (error->code == EFAULT)
		session_end(session, VMM_REASON_HOST_MEMORY, ALCOVE_CODE_KILLED,
			    "the host ran out of memory for zones; stop some, or overcommit less");
	error_wrap(&story, session->has_started ? "the zone crashed" : "the zone did not boot");
	session_end(session, session->has_started ? VMM_REASON_PANIC : VMM_REASON_BOOT_FAILED,
		    ALCOVE_CODE_FAILED, story.message);
}
