#include "vmm/session/loop.h"

#include <limits.h>
#include <sys/param.h>

#include "base/array.h"
#include "base/clock.h"
#include "vmm/session/control.h"
#include "vmm/session/ending.h"
#include "vmm/session/issuer.h"
#include "vmm/session/orders.h"
#include "vmm/session/process.h"
#include "vmm/session/rest.h"

int loop_timeout_ms(const struct session *session)
{
	const struct patience *patience = &session->patience;
	uint64_t deadlines[] = {session->deadline_ms,
				session->usage_deadline_ms,
				session->log_retry_ms,
				session->log_sync_ms,
				session->rest.look_ms,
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

/* A workload that was done in time keeps its own ending. From now on its flush must progress. */
static void time_out(struct session *session)
{
	const struct process *workload = process_find(session, ALCOVE_MAIN_PROCESS);

	ending_begin(session, workload && workload->has_died ? 0 : VMM_REASON_TIMEOUT, 0);
}

static bool has_passed(uint64_t deadline_ms)
{
	return deadline_ms && deadline_ms <= clock_monotonic_ms();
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

void loop_tick(struct session *session)
{
	struct error error;

	if (has_passed(session->deadline_ms))
		time_out(session);
	if (has_passed(session->log_retry_ms))
		retry_log(session);
	if (has_passed(session->log_sync_ms))
		begin_log_sync(session);
	if (has_passed(session->usage_deadline_ms))
		control_answer_usage(session);
	if (rest_tick(session))
		(void)orders_send(session, ALCOVE_ORDER_DROWSE, 0, NULL, 0, &error);
	issuer_tick(session);
	ending_tick(session);
	if (vsock_flush(&session->machine->vsock, &error) < 0)
		ending_fail(session, &error);
}
