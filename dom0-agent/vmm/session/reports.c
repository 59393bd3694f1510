#include "vmm/session/reports.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/units.h"
#include "vmm/session/control.h"
#include "vmm/session/ending.h"
#include "vmm/session/issuer.h"
#include "vmm/session/lookups.h"
#include "vmm/session/orders.h"
#include "vmm/session/process.h"
#include "vmm/session/rest.h"
#include "vmm/session/wall_clock.h"
#include "vmm/state/capture.h"

_Static_assert(sizeof((struct spool_event){0}.text) == ALCOVE_PROGRAM_TEXT_BYTES,
	       "see take_program()");

union report {
	struct alcove_ready ready;
	uint64_t realtime_ns;
	struct alcove_drowsy drowsy;
	struct alcove_failure failure;
	struct alcove_ending ending;
	struct alcove_usage usage;
	struct alcove_question question;
	struct alcove_program program;
	struct alcove_adjusted adjusted;
	struct alcove_lookup lookup;
};

struct report_kind {
	/* Returns false if the report makes no sense. */
	bool (*take)(struct session *session, struct process *process, union report *report);
	size_t first_bytes;
	bool names_process;
};

static bool take_ready(struct session *session, struct process *process, union report *report)
{
	(void)process;
	if (report->ready.version != ALCOVE_INIT_VERSION)
		return false;
	session->is_init_ready = true;
	session->abilities = report->ready.abilities;
	if (!session->is_template)
		orders_begin(session);
	return true;
}

static bool take_started(struct session *session, struct process *process, union report *report)
{
	(void)report;
	if (process->number == ALCOVE_MAIN_PROCESS) {
		session->has_started = true;
		session_answer_launch(session, NULL);
	}
	control_answer_start(session, process->number, NULL);
	return true;
}

static void end_process(struct process *process, enum vmm_reason reason, uint32_t code,
			const char *text)
{
	if (process->number == ALCOVE_MAIN_PROCESS) {
		ending_conclude(process->session, reason, code, text);
		return;
	}

	struct vmm_exit exit = process_make_exit(reason, code, text);

	control_answer_start(process->session, process->number, &exit);
	process_end(process, &exit);
}

static bool take_failed(struct session *session, struct process *process, union report *report)
{
	struct alcove_failure *failure = &report->failure;

	(void)session;
	if (failure->code < ALCOVE_CODE_FAILED || failure->code > ALCOVE_CODE_NOT_FOUND)
		return false;
	failure->text[sizeof(failure->text) - 1] = '\0';
	end_process(process, VMM_REASON_EXITED, failure->code, failure->text);
	return true;
}

static bool take_died(struct session *session, struct process *process, union report *report)
{
	(void)session;
	(void)report;
	process_note_death(process);
	return true;
}

static enum vmm_reason reason_of(const struct alcove_ending *ending)
{
	if (ending->code == ALCOVE_CODE_KILLED && (ending->flags & ALCOVE_ENDING_OOM))
		return VMM_REASON_OOM;
	if (ending->flags & ALCOVE_ENDING_SIGNAL)
		return VMM_REASON_SIGNAL;
	if (ending->code && (ending->flags & ALCOVE_ENDING_DISK_FULL))
		return VMM_REASON_DISK_FULL;
	return VMM_REASON_EXITED;
}

static void end_for_memory(const struct session *session, struct process *process)
{
	char text[VMM_TEXT_BYTES];

	(void)snprintf(text, sizeof(text),
		       "killed for lack of memory: the zone has %s; raise --memory",
		       units_format_size(session->machine->memory.bytes).text);
	end_process(process, VMM_REASON_OOM, ALCOVE_CODE_KILLED, text);
}

static bool take_ended(struct session *session, struct process *process, union report *report)
{
	if (report->ending.code > UINT8_MAX)
		return false;
	if (process->number == ALCOVE_MAIN_PROCESS)
		session->is_unchanged = report->ending.flags & ALCOVE_ENDING_UNCHANGED;
	if ((report->ending.flags & ALCOVE_ENDING_UNFLUSHED) && !session->machine->disk.is_doomed)
		end_process(process, VMM_REASON_EXITED, ALCOVE_CODE_FAILED,
			    ALCOVE_UNFLUSHED_TEXT " the zone's disk; see logs --console");
	else if ((report->ending.flags & ALCOVE_ENDING_TIMEOUT) &&
		 process->number != ALCOVE_MAIN_PROCESS)
		end_process(process, VMM_REASON_TIMEOUT, ALCOVE_CODE_KILLED,
			    "the command ran out of time, and was killed");
	else if (reason_of(&report->ending) == VMM_REASON_OOM)
		end_for_memory(session, process);
	else
		end_process(process, reason_of(&report->ending), report->ending.code, "");
	return true;
}

static bool take_usage(struct session *session, struct process *process, union report *report)
{
	(void)process;
	session->usage = report->usage;
	control_answer_usage(session);
	return true;
}

static bool take_question(struct session *session, struct process *process, union report *report)
{
	(void)process;
	return issuer_ask(session, &report->question);
}

static bool take_program(struct session *session, struct process *process, union report *report)
{
	struct spool_event event = {.uid = report->program.uid};

	(void)process;
	memcpy(event.text, report->program.text, strnlen(report->program.text, sizeof(event.text)));
	spool_add(&session->spool, SPOOL_PROCESS, &event);
	return true;
}

static bool take_adjusted(struct session *session, struct process *process, union report *report)
{
	(void)process;
	if (session->adjustments_answered == session->adjustments_sent)
		return false;
	control_answer_adjustment(session, ++session->adjustments_answered, &report->adjusted);
	return true;
}

static bool take_clock(struct session *session, struct process *process, union report *report)
{
	(void)process;
	return wall_clock_take_report(session, report->realtime_ns);
}

static bool take_reset(struct session *session, struct process *process, union report *report)
{
	(void)process, (void)report;
	net_set_deaf(&session->machine->net, false);
	return true;
}

static bool take_held(struct session *session, struct process *process, union report *report)
{
	(void)process;
	report->failure.text[sizeof(report->failure.text) - 1] = '\0';
	return capture_take_report(session, report->failure.text);
}

static bool take_lookup(struct session *session, struct process *process, union report *report)
{
	(void)process;
	lookups_pass_on(session, &report->lookup);
	return true;
}

static bool take_drowsy(struct session *session, struct process *process, union report *report)
{
	(void)process;
	if (report->drowsy.free_ms)
		session->usage = report->drowsy.usage;
	rest_take_report(session, report->drowsy.free_ms);
	return true;
}

#define THROUGH(member) MESSAGE_BYTES_THROUGH(union report, member)

static const struct report_kind kinds[] = {
	[ALCOVE_REPORT_READY] = {take_ready, THROUGH(ready.version), false},
	[ALCOVE_REPORT_STARTED] = {take_started, 0, true},
	[ALCOVE_REPORT_FAILED] = {take_failed, THROUGH(failure.text), true},
	[ALCOVE_REPORT_DIED] = {take_died, 0, true},
	[ALCOVE_REPORT_ENDED] = {take_ended, THROUGH(ending.flags), true},
	[ALCOVE_REPORT_USAGE] = {take_usage, THROUGH(usage.oom_kills), false},
	[ALCOVE_REPORT_QUESTION] = {take_question, THROUGH(question.words), false},
	[ALCOVE_REPORT_PROGRAM] = {take_program, THROUGH(program.text), false},
	[ALCOVE_REPORT_ADJUSTED] = {take_adjusted, THROUGH(adjusted.failure), false},
	[ALCOVE_REPORT_CLOCK] = {take_clock, THROUGH(realtime_ns), false},
	[ALCOVE_REPORT_HELD] = {take_held, THROUGH(failure.text), false},
	[ALCOVE_REPORT_RESET] = {take_reset, 0, false},
	[ALCOVE_REPORT_LOOKUP] = {take_lookup, THROUGH(lookup.query), false},
	[ALCOVE_REPORT_DROWSY] = {take_drowsy, THROUGH(drowsy.free_ms), false},
};

/* Returns 1 if it took a report, 0 if none is complete, or -1 for rubbish. */
static int take_report(struct session *session)
{
	struct byte_queue *queue = &session->reports;
	struct alcove_init_header header;
	union report report;

	if (queue->length < sizeof(header))
		return 0;
	memcpy(&header, byte_queue_front(queue), sizeof(header));
	const struct report_kind *kind =
		&kinds[header.type < ARRAY_LENGTH(kinds) ? header.type : 0];
	struct process *process = process_find(session, header.process);

	if (!kind->take || header.length > MESSAGE_MAX_BYTES || kind->names_process != !!process ||
	    session->is_init_ready == (header.type == ALCOVE_REPORT_READY))
		return -1;
	if (queue->length < sizeof(header) + header.length)
		return 0;
	if (!message_take(&report, sizeof(report), kind->first_bytes,
			  byte_queue_front(queue) + sizeof(header), header.length))
		return -1;
	byte_queue_drop(queue, sizeof(header) + header.length);
	return kind->take(session, process, &report) ? 1 : -1;
}

static int receive_reports(struct vsock_connection *channel, const char *bytes, size_t length,
			   struct error *error)
{
	struct session *session = channel->owner;
	int result;

	byte_queue_append(&session->reports, bytes, length);
	vsock_consume(channel, length);
	while ((result = take_report(session)) > 0)
		continue;
	return result < 0 ? error_set(error, EPROTO, "its init sent a malformed report") : 0;
}

static void check_channel(struct vsock_connection *channel)
{
	struct error error;

	if (channel->phase != VSOCK_CLOSED)
		return;
	error_set(&error, EPROTO, "its init hung up");
	ending_fail(channel->owner, &error);
}

void reports_open(struct session *session)
{
	static const struct vsock_handler handler = {receive_reports, check_channel};

	vsock_await(&session->machine->vsock, &session->channel, ALCOVE_INIT_CONTROL_PORT, &handler,
		    session);
}
