/* The methods that connect a client to what is inside a zone. The agent reads none of it. */
#include <fcntl.h>

#include "agent/api/request.h"
#include "agent/audit/audit.h"
#include "agent/lifecycle/operations.h"
#include "agent/model/config.h"
#include "agent/zone/control.h"
#include "agent/zone/store.h"
#include "base/scope.h"
#include "protocol/zone_log.h"

static void describe_process(struct request *request, const struct zone *zone, uint32_t process)
{
	json_set_string(request->result, "id", zone->id);
	json_set_integer(request->result, "process", process);
	if (process != ALCOVE_MAIN_PROCESS)
		audit_record_exec(&zone->subject, request->command_seq, process);
}

/* With no client, the VMM drops the output. */
static int open_unheard_stream(struct error *error)
{
	int pair[2];

	if (vmm_stream_pair(pair, error))
		return -1;
	close(pair[1]);
	return pair[0];
}

static int exec(struct request *request, struct zone *zone, struct error *error)
{
	struct exec exec = {.window = request_window(request)};
	uint32_t number;

	request_decode(request, &exec);
	if (!exec.process.command.count)
		return error_set(error, EINVAL,
				 exec.process.command.each ? "%s: it is empty" : "'%s' is missing",
				 CONFIG_KEY(command));
	if (exec.is_detached && (exec.is_bound || json_is_true(request->params, "inline")))
		return error_set(error, EINVAL,
				 "a detached command has no stream to bind or to put inline");

	scoped_fd int stream =
		exec.is_detached ? open_unheard_stream(error) : request_give_stream(request, error);

	if (stream < 0)
		return -1;
	if (!operation_exec(zone, &exec, stream, &number, error)) {
		describe_process(request, zone, number);
		return 0;
	}
	if (exec.is_detached && (error->code == ENOENT || error->code == EACCES)) {
		request->exit_code =
			error->code == ENOENT ? ALCOVE_CODE_NOT_FOUND : ALCOVE_CODE_CANNOT_RUN;
		error->code = EIO;
	}
	return -1;
}

static int attach(struct request *request, struct zone *zone, struct error *error)
{
	scoped_fd int stream = request_give_stream(request, error);

	json_set_integer(request->result, "run", zone->status.runs);
	json_set_bool(request->result, CONFIG_KEY(tty), zone->config->process.tty);
	json_set_bool(request->result, CONFIG_KEY(interactive), zone->config->process.interactive);
	json_set_bool(request->result, "asks", zone->config->ask_ms);
	describe_process(request, zone, ALCOVE_MAIN_PROCESS);
	return stream < 0 ? -1 : operation_attach(zone, stream, error);
}

static int signal_process(struct request *request, struct zone *zone, struct error *error)
{
	if (control_require_live(zone, error))
		return -1;
	return control_signal(zone, request_process(request), request_signal(request), error);
}

static int resize(struct request *request, struct zone *zone, struct error *error)
{
	struct vmm_request order = {.verb = VMM_RESIZE,
				    .process = request_process(request),
				    .window = request_window(request)};
	struct vmm_reply reply;

	if (control_require_live(zone, error))
		return -1;
	return control_call(zone, &order, -1, NULL, &reply, error);
}

/* The VMM's pidfd tells a follower when the run is over, even if the agent is gone by then. */
static int logs(struct request *request, struct zone *zone, struct error *error)
{
	bool is_console = json_is_true(request->params, "console");
	scoped_fd int folder = store_open_folder(zone, error);
	int fds[2];

	if (folder < 0 || zone_log_open(folder, is_console ? ZONE_LOG_CONSOLE : ZONE_LOG_OUTPUT,
					false, fds, error))
		return -1;
	request_give_fd(request, fds[0]);
	request_give_fd(request, fds[1]);
	if (!status_is_live(&zone->status))
		return 0;

	int pidfd = fcntl(zone->run.pidfd, F_DUPFD_CLOEXEC, 0);

	if (pidfd < 0)
		return error_from_errno(error, "cannot duplicate a descriptor");
	request_give_fd(request, pidfd);
	return 0;
}

_Static_assert(offsetof(struct exec, process) == 0, "as PROCESS_FIELDS has it");

static const struct field exec_params[] = {
	PROCESS_FIELDS ZONE_PARAM,
	WINDOW_PARAMS,
	INLINE_PARAM,
	{CONFIG_KEY(timeout_ms), INTO(struct exec, timeout_ms), .max = UNITS_MAX},
	{"detach", INTO(struct exec, is_detached)},
	{"bound", INTO(struct exec, is_bound)},
	{0},
};
static const struct field signal_params[] = {
	ZONE_PARAM, PROCESS_PARAM, SIGNAL_PARAM(.is_required = true), {0}};
static const struct field resize_params[] = {ZONE_PARAM, PROCESS_PARAM, WINDOW_PARAMS, {0}};
static const struct field attach_params[] = {ZONE_PARAM, INLINE_PARAM, {0}};
static const struct field logs_params[] = {ZONE_PARAM, {"console", .type = FIELD_BOOL}, {0}};

const struct method process_methods[] = {
	{"exec", exec_params, .call_on = exec},
	{"attach", attach_params, .call_on = attach},
	{"signal", signal_params, .call_on = signal_process},
	{"resize", resize_params, .call_on = resize, .recording = RECORD_NEVER},
	{"logs", logs_params, .call_on = logs},
	{0},
};
