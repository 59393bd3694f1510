#include "vmm/template.h"

#include <alcove/driver.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/watch.h"
#include "vmm/session/ending.h"
#include "vmm/session/loop.h"
#include "vmm/session/orders.h"
#include "vmm/state/state.h"

#define STEP_MS 100
/* Linux reports a part of its free memory every two seconds, and in a small zone none at all. */
#define SILENT_STEPS 25
#define MAX_SETTLING_STEPS 100

int template_restore(struct session *session, int fd, enum vmm_origin origin, struct error *error)
{
	if (state_load(session, fd, origin, error))
		return -1;
	session->is_init_ready = true;
	orders_begin(session);
	return vsock_flush(&session->machine->vsock, error);
}

int template_derive(struct session *session, int fd, int spec_fd, struct error *error)
{
	if (state_load(session, fd, VMM_COPY, error))
		return -1;
	session->is_init_ready = true;

	int result = orders_send_spec(session, ALCOVE_ORDER_PREPARE, 0, spec_fd, error);

	session->is_init_ready = false;
	return result ?: vsock_flush(&session->machine->vsock, error);
}

/* Returns whether init was ready when the step began. */
static bool take_step(struct session *session)
{
	struct watch_batch nothing;

	pthread_mutex_lock(&session->machine->lock);
	loop_tick(session);
	bool is_ready = session->is_init_ready;

	pthread_mutex_unlock(&session->machine->lock);
	watch_wait(&nothing, STEP_MS);
	return is_ready;
}

/*
 * To report a block, Linux reads the description of each page in it. Left to the copies, the first
 * report of all free memory would make each of them touch a 64th of its size.
 */
static void await_first_reports(struct session *session)
{
	const struct balloon *balloon = &session->machine->balloon;
	bool is_done = false;

	for (int step = 0, silent = 0; !is_done && step < MAX_SETTLING_STEPS; step++) {
		unsigned int reports = balloon->reports;

		is_done = balloon->has_caught_up || silent == SILENT_STEPS;
		take_step(session);
		silent = balloon->reports == reports ? silent + 1 : 0;
	}
}

void template_become(struct session *session, bool has_booted, int snapshot_fd)
{
	struct error error;

	while (!take_step(session))
		continue;
	if (has_booted)
		await_first_reports(session);
	vcpus_park(session->vcpus);
	if (!has_booted)
		(void)ioctl(session->machine->zone_fd, ALCOVE_IOCTL_SHED);
	machine_quiesce(session->machine);
	pthread_mutex_lock(&session->machine->lock);
	if (state_save(session, snapshot_fd, false, &error) < 0)
		ending_fail(session, &error);
	session_answer_launch(session, NULL);
	_exit(EXIT_SUCCESS);
}
