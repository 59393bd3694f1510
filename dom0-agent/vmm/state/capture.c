#include "vmm/state/capture.h"

#include <errno.h>
#include <sys/socket.h>

#include "base/scope.h"
#include "base/watch.h"
#include "vmm/session/ending.h"
#include "vmm/session/orders.h"
#include "vmm/session/process.h"
#include "vmm/state/state.h"

static void finish(struct session *session)
{
	struct capture *capture = &session->capture;
	struct error error;

	watch_close(&capture->agent);
	scope_close(&capture->state_fd);
	while (capture->layer_count)
		close(capture->layer_fds[--capture->layer_count]);
	capture->is_under_way = false;
	(void)orders_send(session, ALCOVE_ORDER_GO_ON, 0, NULL, 0, &error);
	if (vsock_flush(&session->machine->vsock, &error) < 0)
		ending_fail(session, &error);
}

static int refuse_unless_running(const struct session *session, struct error *error)
{
	const struct shortage *shortage = &session->machine->shortage;

	if (shortage->is_ending || session->verdict.reason ||
	    process_find(session, ALCOVE_MAIN_PROCESS)->has_died)
		return error_set(error, EBUSY, "it is ending");
	if (session_state(session) != VMM_STATE_RUNNING)
		return error_set(error, EBUSY, "it is %s",
				 session->is_paused ? "paused" : "starting");
	if (shortage->memory_waiters || shortage->disk_waiters)
		return error_set(error, EBUSY, "it is waiting for the host's memory or disk");
	if ((session->capture.flags & VMM_IF_ALONE) && session->client_count)
		return error_set(error, EBUSY, "it is in use");
	return 0;
}

static int save(struct session *session, struct error *error)
{
	struct capture *capture = &session->capture;
	struct machine *machine = session->machine;

	if (refuse_unless_running(session, error) || machine_flush_disks(machine, error) ||
	    state_save(session, capture->state_fd, capture->flags & VMM_WITH_MEMORY, error) ||
	    (capture->layer_count &&
	     block_replace_layers(&machine->disk, capture->layer_fds, capture->layer_count, error)))
		return -1;
	capture->layer_count = 0;
	return 0;
}

/* Returns once the zone may go on. */
static void hold(struct session *session)
{
	struct capture *capture = &session->capture;
	struct error error;
	char order;

	watch_await(capture->agent, EPOLLIN, -1);

	bool is_to_end = recv(capture->agent, &order, 1, 0) == 1;

	if ((capture->flags & VMM_SUSPENSION) &&
	    (is_to_end || state_spend(capture->state_fd, &error)))
		ending_suspend(session);
}

static void *work(void *argument)
{
	struct session *session = argument;
	struct error error;

	vcpus_park(session->vcpus);
	machine_quiesce(session->machine);
	pthread_mutex_lock(&session->machine->lock);

	bool has_failed = save(session, &error);

	session_reply(session, session->capture.agent, 0, has_failed ? &error : NULL);
	if (!has_failed)
		hold(session);
	state_release_servers(session);
	finish(session);
	vcpus_set_paused(session->vcpus, session->verdict.reason);
	pthread_mutex_unlock(&session->machine->lock);
	return NULL;
}

bool capture_take_report(struct session *session, const char *failure)
{
	struct capture *capture = &session->capture;
	struct error error;
	pthread_t thread;

	if (!capture->unanswered)
		return false;
	if (--capture->unanswered || !capture->is_under_way)
		return true;
	watch_clear(capture->agent);
	if (!*failure && !pthread_create(&thread, NULL, work, session)) {
		pthread_detach(thread);
		return true;
	}
	error_set(&error, EBUSY, "%s", *failure ? failure : "the host has no thread to spare");
	session_reply(session, capture->agent, 0, &error);
	finish(session);
	return true;
}

static void note_hang_up(void *owner, uint32_t events)
{
	(void)events;
	finish(owner);
}

int capture_begin(struct session *session, int *agent, int fds[1 + DISK_MAX_LAYERS], uint32_t flags,
		  struct error *error)
{
	struct capture *capture = &session->capture;

	if (capture->is_under_way)
		return error_set(error, EBUSY, "it is being saved already");
	capture->flags = flags;
	if (refuse_unless_running(session, error) ||
	    orders_send(session, ALCOVE_ORDER_HOLD, 0, NULL, 0, error))
		return -1;
	capture->is_under_way = true;
	capture->unanswered++;
	capture->agent = take_fd(agent);
	capture->state_fd = take_fd(&fds[0]);
	for (size_t i = 0; i < DISK_MAX_LAYERS && fds[1 + i] >= 0; i++)
		capture->layer_fds[capture->layer_count++] = take_fd(&fds[1 + i]);
	watch_set(capture->agent, EPOLLIN, note_hang_up, session);
	return 0;
}
