#include "vmm/session/control.h"

#include <errno.h>
#include <signal.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/fd_passing.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/watch.h"
#include "vmm/session/client.h"
#include "vmm/session/ending.h"
#include "vmm/session/issuer.h"
#include "vmm/session/lookups.h"
#include "vmm/session/orders.h"
#include "vmm/session/rest.h"
#include "vmm/state/capture.h"

#define MAX_REQUESTS 64
#define MAX_FDS (1 + DISK_MAX_LAYERS)
#define USAGE_WAIT_MS 400

struct request {
	LIST_ENTRY(request) link;
	struct session *session;
	int fd;
	bool awaits_usage;
	bool awaits_start;
	uint64_t awaited_adjustment; /* or 0 */
	uint32_t started_process;
};

static void accept_request(void *owner, uint32_t events);

static void answer(struct request *request, const struct error *error)
{
	struct session *session = request->session;

	if (request->fd >= 0)
		session_reply(session, request->fd, request->started_process, error);
	watch_close(&request->fd);
	LIST_REMOVE(request, link);
	free(request);
	if (session->request_count-- == MAX_REQUESTS)
		control_open(session);
}

void control_answer_usage(struct session *session)
{
	struct request *next;

	session->usage_deadline_ms = 0;
	for (struct request *request = LIST_FIRST(&session->requests); request; request = next) {
		next = LIST_NEXT(request, link);
		if (request->awaits_usage)
			answer(request, NULL);
	}
}

void control_answer_start(struct session *session, uint32_t process, const struct vmm_exit *exit)
{
	struct request *request;
	struct error error;

	LIST_FOREACH(request, &session->requests, link)
		if (request->awaits_start && request->started_process == process)
			break;
	if (!request)
		return;
	if (exit)
		error_set(&error,
			  exit->code == ALCOVE_CODE_NOT_FOUND	 ? ENOENT
			  : exit->code == ALCOVE_CODE_CANNOT_RUN ? EACCES
								 : EIO,
			  "%s", exit->text);
	answer(request, exit ? &error : NULL);
}

void control_answer_adjustment(struct session *session, uint64_t number,
			       const struct alcove_adjusted *outcome)
{
	struct request *request;
	struct error error;

	LIST_FOREACH(request, &session->requests, link)
		if (request->awaited_adjustment == number)
			break;
	if (!request)
		return;
	session->usage = outcome->usage;
	error_set(&error, EIO, "%.*s", (int)sizeof(outcome->failure), outcome->failure);
	answer(request, outcome->failure[0] ? &error : NULL);
}

static int refuse_paused(const struct session *session, struct error *error)
{
	return session->is_paused ? error_set(error, EBUSY, "the zone is paused; unpause it first")
				  : 0;
}

static int adjust(struct request *request, uint32_t process, int spec_fd, struct error *error)
{
	struct session *session = request->session;

	if (refuse_paused(session, error) < 0 ||
	    orders_send_spec(session, ALCOVE_ORDER_ADJUST, process, spec_fd, error) < 0)
		return -1;
	request->awaited_adjustment = ++session->adjustments_sent;
	return 0;
}

static int ask_usage(struct request *request, struct error *error)
{
	struct session *session = request->session;

	if (session_state(session) != VMM_STATE_RUNNING || rest_is_dozing(session))
		return 0;
	if (!session->usage_deadline_ms) {
		if (orders_send(session, ALCOVE_ORDER_USAGE, 0, NULL, 0, error) < 0)
			return -1;
		session->usage_deadline_ms = clock_monotonic_ms() + USAGE_WAIT_MS;
	}
	request->awaits_usage = true;
	watch_clear(request->fd);
	return 0;
}

static int order_process(struct session *session, const struct vmm_request *message,
			 struct error *error)
{
	if (!process_find(session, message->process))
		return error_set(error, ENOENT, "that process has ended");
	if (message->verb == VMM_RESIZE)
		return orders_send(session, ALCOVE_ORDER_RESIZE, message->process, &message->window,
				   sizeof(message->window), error);
	if (message->signal >= NSIG)
		return error_set(error, EINVAL, "there is no signal %u", message->signal);
	return orders_send(session, ALCOVE_ORDER_SIGNAL, message->process, &message->signal,
			   sizeof(message->signal), error);
}

static int attach(struct process *process, int *stream_fd, uint32_t flags, struct error *error)
{
	if (client_attach(process, *stream_fd, flags, error) < 0)
		return -1;
	take_fd(stream_fd);
	return 0;
}

static int exec(struct request *request, uint32_t flags, int fds[2], struct error *error)
{
	enum alcove_order order =
		flags & VMM_NEW_CONTAINER ? ALCOVE_ORDER_CREATE : ALCOVE_ORDER_EXEC;

	if (refuse_paused(request->session, error) < 0)
		return -1;

	struct process *process = process_start(request->session, order, fds[1], error);

	if (!process)
		return -1;
	request->started_process = process->number;
	process->is_unrecorded = flags & VMM_UNRECORDED;
	if (attach(process, &fds[0], flags, error) < 0)
		return -1;
	request->awaits_start = flags & VMM_AWAIT_START;
	return 0;
}

static int perform(struct request *request, const struct vmm_request *message, int fds[MAX_FDS],
		   struct error *error)
{
	struct session *session = request->session;

	switch (message->verb) {
	case VMM_STATUS:
		return 0;
	case VMM_USAGE:
		return ask_usage(request, error);
	case VMM_SIGNAL:
	case VMM_RESIZE:
		return order_process(session, message, error);
	case VMM_PAUSE:
	case VMM_UNPAUSE:
		if (session->machine->shortage.is_ending)
			return error_set(error, EBUSY, "the zone is ending");
		if (session->capture.is_under_way)
			return error_set(error, EBUSY, "the zone is being saved; try again");
		processes_set_paused(session, message->verb == VMM_PAUSE);
		return 0;
	case VMM_ATTACH:
		return attach(process_find(session, ALCOVE_MAIN_PROCESS), &fds[0], message->flags,
			      error);
	case VMM_EXEC:
		return exec(request, message->flags, fds, error);
	case VMM_ADJUST:
		return adjust(request, message->process, fds[0], error);
	case VMM_NETWORK:
	case VMM_WIRE:
		if (fds[0] < 0)
			return error_set(error, EINVAL, "the network's link is missing");
		(message->verb == VMM_WIRE ? net_connect_broker : net_connect_tap)(
			&session->machine->net, take_fd(&fds[0]));
		return 0;
	case VMM_RESOLVER:
		return lookups_connect(session, &fds[0], error);
	case VMM_IDENTITY:
		return issuer_connect(session, &fds[0], message->flags, error);
	case VMM_END:
		if (message->reason && !vmm_reason_name(message->reason))
			return error_set(error, EINVAL, "there is no reason %u", message->reason);
		ending_begin(session, message->reason, message->flags);
		return 0;
	case VMM_TRIM:
		if (session_state(session) != VMM_STATE_RUNNING)
			return 0;
		shortage_allow_trim(&session->machine->shortage);
		return orders_send(session, ALCOVE_ORDER_TRIM, 0, NULL, 0, error);
	case VMM_CAPTURE:
		return capture_begin(session, &request->fd, fds, message->flags, error);
	default:
		return error_set(error, ENOSYS,
				 "this zone's VMM is older than the agent; restart the zone");
	}
}

static void serve_request(void *owner, uint32_t events)
{
	struct request *request = owner;
	char bytes[MESSAGE_MAX_BYTES];
	struct vmm_request message;
	struct error error;
	int fds[MAX_FDS];
	ssize_t got = fd_passing_receive(request->fd, bytes, sizeof(bytes), fds, MAX_FDS);

	(void)events;
	/* One that waits for init comes here again, and is dropped, only if the agent gives up. */
	if (got < 0 && errno == EAGAIN)
		return;
	bool is_whole =
		message_take(&message, sizeof(message), VMM_REQUEST_FIRST_BYTES, bytes, got);
	int result = is_whole && message.version == VMM_PROTOCOL_VERSION
			     ? perform(request, &message, fds, &error)
			     : error_set(&error, EPROTO, "the VMM cannot read that request");

	for (size_t i = 0; i < MAX_FDS; i++)
		scope_close(&fds[i]);
	if (result < 0 ||
	    !(request->awaits_usage || request->awaits_start || request->awaited_adjustment))
		answer(request, result < 0 ? &error : NULL);
}

static void accept_request(void *owner, uint32_t events)
{
	struct session *session = owner;
	int fd = accept4(session->listener, NULL, NULL, SOCK_NONBLOCK);

	(void)events;
	if (fd < 0)
		return;
	struct request *request = memory_zeroed(sizeof(*request));

	*request = (struct request){.session = session, .fd = fd};
	LIST_INSERT_HEAD(&session->requests, request, link);
	/* The rest wait in the listener's backlog. */
	if (++session->request_count == MAX_REQUESTS)
		watch_clear(session->listener);
	watch_set(fd, EPOLLIN, serve_request, request);
}

void control_open(struct session *session)
{
	watch_set(session->listener, EPOLLIN, accept_request, session);
}
