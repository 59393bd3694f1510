/* The methods that connect a client to what is inside a zone. The agent reads none of it. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>

#include "agent/control.h"
#include "agent/request.h"
#include "agent/run.h"
#include "agent/store.h"
#include "agent/workload.h"
#include "base/scope.h"
#include "policy/names.h"
#include "protocol/tree/format.h"
#include "protocol/zone_log.h"

static int call_with_stream(struct request *request, struct zone *zone,
			    const struct vmm_request *order, const struct spec *spec,
			    struct error *error)
{
	scoped_fd int stream_fd = request_give_stream(request, error);
	struct vmm_reply reply;

	if (stream_fd < 0 || control_call(zone, order, stream_fd, spec, &reply, error))
		return -1;
	json_set_string(request->result, "id", zone->id);
	json_set_integer(request->result, "process", spec ? reply.process : ALCOVE_MAIN_PROCESS);
	return 0;
}

static int exec(struct request *request, struct zone *zone, struct error *error)
{
	struct vmm_request order = {.verb = VMM_EXEC};
	scoped_spec struct spec spec = {0};

	if (!json_first(request->params, "command"))
		return error_set(error, EINVAL, "command: it is empty");
	if (control_require_running(zone, error))
		return -1;
	if (json_is_true(request->params, "interactive"))
		order.flags =
			VMM_STDIN | (json_is_true(request->params, "tty") ? 0 : VMM_STDIN_ONCE);
	workload_exec_spec(request->params, &spec);
	return call_with_stream(request, zone, &order, &spec, error);
}

static int attach(struct request *request, struct zone *zone, struct error *error)
{
	bool is_interactive = json_is_true(zone->config, "interactive");
	struct vmm_request order = {.verb = VMM_ATTACH, .flags = is_interactive ? VMM_STDIN : 0};

	if (control_require_running(zone, error))
		return -1;
	json_set_integer(request->result, "run", zone->status.runs);
	json_set_bool(request->result, "tty", json_is_true(zone->config, "tty"));
	json_set_bool(request->result, "interactive", is_interactive);
	return call_with_stream(request, zone, &order, NULL, error);
}

static uint32_t process_param(const struct request *request)
{
	return (uint32_t)json_integer(request->params, "process", ALCOVE_MAIN_PROCESS);
}

static int signal_process(struct request *request, struct zone *zone, struct error *error)
{
	int signal = names_signal(json_string(request->params, "signal", ""), error);

	if (control_require_live(zone, error))
		return -1;
	return control_signal(zone, process_param(request), signal, error);
}

static int resize(struct request *request, struct zone *zone, struct error *error)
{
	struct vmm_request order = {.verb = VMM_RESIZE,
				    .process = process_param(request),
				    .window = workload_window(request->params)};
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

static int begin_copy(struct request *request, struct zone *zone, struct error *error)
{
	const char *path = json_string(request->params, "path", "");
	bool is_inward = json_is_true(request->params, "into_zone");
	int version = (int)json_integer(request->params, "tree_version", 1);
	struct vmm_request order = {.verb = VMM_EXEC,
				    .flags = is_inward ? VMM_STDIN | VMM_STDIN_ONCE : 0};
	scoped_spec struct spec spec = {0};

	spec_add(&spec, is_inward ? ALCOVE_SPEC_COPY_IN : ALCOVE_SPEC_COPY_OUT, path);
	spec_add(&spec, ALCOVE_SPEC_USER, "0:0");
	spec_add(&spec, ALCOVE_SPEC_CWD, "/");
	if (is_inward)
		spec_add(&spec, ALCOVE_SPEC_STDIN, "");
	if (version > 1)
		spec_add_format(&spec, ALCOVE_SPEC_TREE_VERSION, "%d", version);
	return call_with_stream(request, zone, &order, &spec, error);
}

static void await_client_done(const struct request *request, struct zone *zone)
{
	struct pollfd done = {.fd = request->reader.socket, .events = POLLRDHUP};

	pthread_mutex_unlock(&zone->lock);
	(void)TEMP_FAILURE_RETRY(poll(&done, 1, -1));
	pthread_mutex_lock(&zone->lock);
}

/* dom0 never mounts a disk that a zone has written, so a zone with no workload does. */
static int copy_by_errand(struct request *request, struct zone *zone, struct error *error)
{
	scoped_fd int answer =
		run_begin(zone, &(struct launch){.is_errand = true, .stream_fd = -1}, error);
	uint64_t serial = zone->run.serial;
	struct error stop_error;

	if (answer < 0)
		return -1;

	bool has_failed = run_await_start(zone, answer, &request->exit_code, error) ||
			  begin_copy(request, zone, error);

	json_set_bool(request->result, "pending", true);
	if (!has_failed && !request_reply(request))
		await_client_done(request, zone);
	if (zone->run.is_active && zone->run.serial == serial &&
	    control_stop(zone, SIGKILL, 0, &stop_error))
		return error_set(error, stop_error.code, "%s", stop_error.message);
	if (has_failed)
		return -1;
	if (zone->run.serial == serial && zone->run.is_doomed)
		return error_set(error, EIO, "zone %s was destroyed before its disk was flushed",
				 zone->name);
	json_set_bool(request->result, "pending", false);
	request_reply(request);
	return 0;
}

static int copy(struct request *request, struct zone *zone, struct error *error)
{
	if (run_await_turn(zone, true, request->reader.socket, error))
		return -1;
	if (!status_is_live(&zone->status))
		return copy_by_errand(request, zone, error);
	return control_require_running(zone, error) ? -1 : begin_copy(request, zone, error);
}

static const struct field exec_params[] = {
	ZONE_PARAM,
	{"command", FIELD_STRING, FIELD_LIST, .is_required = true},
	{"env", FIELD_STRING, FIELD_LIST, .check = config_check_variable},
	{"user", .type = FIELD_STRING},
	{"workdir", FIELD_STRING, .check = config_check_workdir},
	{"interactive", .type = FIELD_BOOL},
	{"tty", .type = FIELD_BOOL},
	WINDOW_PARAMS,
	INLINE_PARAM,
	{0},
};

static const struct field signal_params[] = {
	ZONE_PARAM,
	{"process", FIELD_INTEGER, .min = ALCOVE_MAIN_PROCESS, .max = UINT32_MAX},
	{"signal", FIELD_STRING, .is_required = true, .check = config_check_signal},
	{0},
};

static const struct field resize_params[] = {
	ZONE_PARAM,
	{"process", FIELD_INTEGER, .min = ALCOVE_MAIN_PROCESS, .max = UINT32_MAX},
	WINDOW_PARAMS,
	{0},
};

static const struct field copy_params[] = {
	ZONE_PARAM,
	{"path", FIELD_STRING, .is_required = true},
	{"into_zone", .type = FIELD_BOOL},
	{"tree_version", FIELD_INTEGER, .min = 1, .max = TREE_VERSION},
	{0},
};

static const struct field attach_params[] = {ZONE_PARAM, INLINE_PARAM, {0}};
static const struct field logs_params[] = {ZONE_PARAM, {"console", .type = FIELD_BOOL}, {0}};

const struct method process_methods[] = {
	{"exec", exec_params, .call_on = exec},
	{"attach", attach_params, .call_on = attach},
	{"signal", signal_params, .call_on = signal_process},
	{"resize", resize_params, .call_on = resize},
	{"logs", logs_params, .call_on = logs},
	{"copy", copy_params, .call_on = copy},
	{0},
};
