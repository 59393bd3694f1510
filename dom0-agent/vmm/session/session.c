#include "vmm/session/session.h"

#include <alcove/driver.h>
#include <errno.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/watch.h"

/* With a second for the sync itself, a power cut loses five seconds of the log at most. */
#define LOG_SYNC_MS 4000

static void take_nudge(void *owner, uint32_t events)
{
	struct session *session = owner;

	(void)events;
	watch_close(&session->nudge);
	session->is_nudged = false;
}

void session_set_deadline(struct session *session, uint64_t *deadline_ms, uint64_t delay_ms)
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
		session_set_deadline(session, &session->log_retry_ms, LOG_RETRY_MS);
	} else if (session->is_log_durable) {
		session_set_deadline(session, &session->log_sync_ms, LOG_SYNC_MS);
	}
	return !session->is_log_full;
}

enum vmm_state session_state(const struct session *session)
{
	if (session->is_paused)
		return VMM_STATE_PAUSED;
	return session->has_started ? VMM_STATE_RUNNING : VMM_STATE_BOOTING;
}

void session_reply(const struct session *session, int fd, uint32_t process,
		   const struct error *error)
{
	const struct machine *machine = session->machine;
	struct alcove_zone_info zone = {0};

	(void)ioctl(machine->zone_fd, ALCOVE_IOCTL_ZONE_INFO, &zone);
	struct vmm_reply reply = {
		.version = VMM_PROTOCOL_VERSION,
		.state = session_state(session),
		.process = process,
		.resident_bytes = zone.resident_bytes,
		.disk_read_bytes = machine->disks.read_bytes,
		.disk_written_bytes = machine->disks.written_bytes,
		.usage = session->usage,
		.activity = session->visits + machine->net.sent_bytes,
		.clients = session->client_count,
	};
	bool lacks_memory = machine->shortage.memory_waiters ||
			    (machine->disks.serving && (zone.shortages & ALCOVE_SHORT_NEARLY_DRY));

	if (!process)
		reply.waits =
			(lacks_memory ? VMM_WAITS_FOR_MEMORY : 0) |
			(machine->shortage.disk_waiters || session->is_log_full ? VMM_WAITS_FOR_DISK
										: 0);
	if (error) {
		reply.error = (uint32_t)error->code;
		(void)snprintf(reply.text, sizeof(reply.text), "%.*s", VMM_TEXT_BYTES - 1,
			       error->message);
	}
	(void)send(fd, &reply, sizeof(reply), MSG_DONTWAIT | MSG_NOSIGNAL);
}

void session_answer_launch(struct session *session, const char *failure)
{
	struct error error;

	if (session->launch_answer < 0)
		return;
	if (failure)
		error_set(&error, ECANCELED, "%s", failure);
	session_reply(session, session->launch_answer, ALCOVE_MAIN_PROCESS,
		      failure ? &error : NULL);
	watch_close(&session->launch_answer);
}
