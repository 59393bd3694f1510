#include "vmm/session/process.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "vmm/session/client.h"
#include "vmm/session/orders.h"
#include "vmm/session/wall_clock.h"

static bool must_hold_output(const struct process *process)
{
	return !process->has_died && clients_are_lagging(process);
}

/* Returns false if the bytes must wait for room in the log. */
static bool pass_on(struct process *process, enum stream_type stream, const char *bytes,
		    size_t length)
{
	if (process->number == ALCOVE_MAIN_PROCESS &&
	    !session_log(process->session, stream, bytes, length))
		return false;
	clients_send(process, stream, bytes, length);
	vsock_consume(&process->streams[stream], length);
	return true;
}

static void release(struct process *process, bool skips_log)
{
	for (enum stream_type stream = STREAM_STDOUT; stream <= STREAM_STDERR; stream++) {
		struct byte_queue *held = &process->held[stream];

		/* Both streams go whole, so that neither can starve the other. */
		while (held->length) {
			size_t length = MIN(held->length, STREAM_MAX_PAYLOAD_BYTES);

			if (skips_log)
				clients_send(process, stream, byte_queue_front(held), length);
			else if (!pass_on(process, stream, byte_queue_front(held), length))
				return;
			byte_queue_drop(held, length);
		}
	}
}

void process_release_output(struct process *process)
{
	release(process, false);
}

void processes_pass_held_output(struct session *session)
{
	struct process *process;

	LIST_FOREACH(process, &session->processes, link)
		process_release_output(process);
}

static int receive_output(struct vsock_connection *connection, const char *bytes, size_t length,
			  struct error *error)
{
	struct process *process = connection->owner;
	enum stream_type stream = (enum stream_type)(connection - process->streams);

	(void)error;
	if (process->held[stream].length || must_hold_output(process) ||
	    !pass_on(process, stream, bytes, length))
		byte_queue_append(&process->held[stream], bytes, length);
	return 0;
}

static void want_input(struct vsock_connection *connection)
{
	clients_resume_input(connection->owner);
}

struct process *process_add(struct session *session, uint32_t number)
{
	static const struct vsock_handler input = {.emptied = want_input};
	static const struct vsock_handler output = {.received = receive_output};
	struct process *process = memory_zeroed(sizeof(*process));

	process->session = session;
	process->number = number;
	for (uint32_t stream = 0; stream < PROCESS_STREAMS; stream++)
		vsock_await(&session->machine->vsock, &process->streams[stream],
			    ALCOVE_INIT_STREAM_PORT(process->number, stream),
			    stream == STREAM_STDIN ? &input : &output, process);
	LIST_INSERT_HEAD(&session->processes, process, link);
	session->process_count++;
	return process;
}

struct process *process_start(struct session *session, enum alcove_order order, int spec_fd,
			      struct error *error)
{
	if (session->process_count == ALCOVE_MAX_PROCESSES) {
		error_set(error, EAGAIN, "the zone already has %d execs", ALCOVE_MAX_PROCESSES - 1);
		return NULL;
	}
	if (orders_send_spec(session, order, session->last_process + 1, spec_fd, error) < 0)
		return NULL;
	return process_add(session, ++session->last_process);
}

struct process *process_find(const struct session *session, uint32_t number)
{
	struct process *process;

	LIST_FOREACH(process, &session->processes, link)
		if (process->number == number)
			break;
	return process;
}

void process_note_death(struct process *process)
{
	process->has_died = true;
	process_release_output(process);
}

struct vmm_exit process_make_exit(enum vmm_reason reason, uint32_t code, const char *text)
{
	struct vmm_exit exit = {.version = VMM_PROTOCOL_VERSION,
				.reason = reason,
				.code = code,
				.realtime_ns = clock_realtime_ns()};

	(void)snprintf(exit.text, sizeof(exit.text), "%.*s", VMM_TEXT_BYTES - 1, text);
	vmm_exit_validate(&exit);
	return exit;
}

static void report_ending(const struct process *process, const struct vmm_exit *exit)
{
	struct spool_event event = {.process = process->number,
				    .exit_code = (uint16_t)exit->code,
				    .reason = (uint8_t)exit->reason};

	spool_add(&process->session->spool, SPOOL_ENDING, &event);
}

static void dismiss(struct process *process, const struct vmm_exit *exit)
{
	struct session *session = process->session;

	/* First, so that a client who has the exit status finds it on record. */
	if (process->number != ALCOVE_MAIN_PROCESS && !process->is_unrecorded)
		report_ending(process, exit);
	clients_dismiss(process, exit);
	for (int stream = 0; stream < PROCESS_STREAMS; stream++)
		vsock_close(&session->machine->vsock, &process->streams[stream]);
	LIST_REMOVE(process, link);
	session->process_count--;
	free(process);
}

void process_end(struct process *process, const struct vmm_exit *exit)
{
	process_note_death(process);
	dismiss(process, exit);
}

void processes_release_output(struct session *session)
{
	struct process *process;

	LIST_FOREACH(process, &session->processes, link)
		process_note_death(process);
}

void processes_release_unlogged(struct session *session)
{
	release(process_find(session, ALCOVE_MAIN_PROCESS), true);
}

void processes_announce_end(struct session *session, const struct vmm_exit *exit)
{
	struct vmm_exit killed =
		process_make_exit(VMM_REASON_DESTROYED, ALCOVE_CODE_KILLED, exit->text);
	struct process *next;

	for (struct process *process = LIST_FIRST(&session->processes); process; process = next) {
		next = LIST_NEXT(process, link);
		dismiss(process, process->number == ALCOVE_MAIN_PROCESS ? exit : &killed);
	}
}

void processes_set_paused(struct session *session, bool is_paused)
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
