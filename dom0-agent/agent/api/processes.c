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

static int exec(struct request *request, struct zone *zone, struct error *error)
{
	struct process_config process = {0};
	uint32_t number;

	request_decode(request, &process);
	if (!process.command.count)
		return error_set(error, EINVAL,
				 process.command.each ? "%s: it is empty" : "'%s' is missing",
				 CONFIG_KEY(command));

	scoped_fd int stream = request_give_stream(request, error);

	if (stream < 0 ||
	    operation_exec(zone, &process, request_window(request), stream, &number, error))
		return -1;
	describe_process(request, zone, number);
	return 0;
}

static int attach(struct request *request, struct zone *zone, struct error *error)
{
	scoped_fd int stream = request_give_stream(request, error);

	json_set_integer(request->result, "run", zone->status.runs);
	json_set_bool(request->result, CONFIG_KEY(tty), zone->config->process.tty);
	json_set_bool(request->result, CONFIG_KEY(interactive), zone->config->process.interactive);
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

static const struct field exec_params[] = {
	PROCESS_FIELDS ZONE_PARAM, WINDOW_PARAMS, INLINE_PARAM, {0}};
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
