/* The methods behind alcove-oci. */
#include "agent/engine/containers.h"
#include "agent/api/request.h"
#include "agent/audit/audit.h"
#include "agent/engine/bundle_check.h"
#include "agent/features/storage.h"
#include "agent/lifecycle/operations.h"
#include "agent/lifecycle/run.h"
#include "agent/model/config.h"
#include "agent/zone/zones.h"
#include "base/pattern.h"
#include "base/scope.h"
#include "protocol/share.h"

static struct bundle_streams streams_of(const struct request *request)
{
	return (struct bundle_streams){json_is_true(request->params, "stdin"),
				       request_window(request)};
}

/* Fails for a process of 0. */
static int describe(struct request *request, const struct zone *zone, uint32_t process)
{
	json_set_string(request->result, "zone", zone->id);
	json_set_integer(request->result, "process", process);
	if (process > ALCOVE_MAIN_PROCESS)
		audit_record_exec(&zone->subject, request->command_seq, process);
	return process ? 0 : -1;
}

static int create_first(struct request *request, const struct bundle *bundle, int *stream,
			struct error *error)
{
	struct engine_place place = {json_string(request->params, "cgroup", ""),
				     (pid_t)json_integer(request->params, "stand_in", 0)};
	scoped_config struct zone_config *config = containers_make_config(bundle, place, error);
	scoped_zone struct zone *zone = request_create_zone(request, config, true, error);
	struct start start = {START_FOR(request->caller.socket)};

	start.stream_fd = *stream;
	containers_describe_first(bundle, &start);
	if (!zone || operation_start_new(zone, &start, error))
		return -1;
	scope_close(&(int){take_fd(stream)});

	int result = run_await_start(zone, &start, error);

	request->exit_code = start.exit_code;
	return result ? -1 : describe(request, zone, ALCOVE_MAIN_PROCESS);
}

static int create(struct request *request, struct error *error)
{
	const cJSON *params = request->params;
	struct bundle bundle = {json_get(params, "bundle"), json_string(params, "id", ""),
				json_get(params, "joins"),  request->reader.fds[0],
				!json_get(params, "zone"),  streams_of(request)};

	if (bundle_check(bundle.document, error))
		return -1;
	if (bundle.mount_namespace < 0)
		return error_set(error, EINVAL, "the request lacks the engine's mount namespace");

	scoped_fd int stream = request_give_stream(request, error);

	if (stream < 0)
		return -1;
	if (bundle.is_first)
		return create_first(request, &bundle, &stream, error);

	scoped_zone struct zone *zone = zones_acquire(json_string(params, "zone", ""), error);

	request_record(request, zone);
	return zone ? describe(request, zone,
			       containers_add(zone, &bundle, stream, &request->exit_code, error))
		    : -1;
}

static int check(struct request *request, struct error *error)
{
	return bundle_check(json_get(request->params, "bundle"), error);
}

static int start(struct request *request, struct zone *zone, struct error *error)
{
	return containers_start(zone, request_process(request), request->reader.fds[0], error);
}

static int follow_network(struct request *request, struct zone *zone, struct error *error)
{
	return containers_follow_network(zone, request_process(request), request->reader.fds[0],
					 error);
}

static int exec(struct request *request, struct zone *zone, struct error *error)
{
	scoped_fd int stream = request_give_stream(request, error);

	if (stream < 0)
		return -1;
	return describe(request, zone,
			containers_exec(zone, request_process(request),
					json_get(request->params, "settings"), streams_of(request),
					stream, &request->exit_code, error));
}

static int dial(struct request *request, struct zone *zone, struct error *error)
{
	scoped_fd int stream = request_give_stream(request, error);
	uint16_t port = (uint16_t)json_integer(request->params, "port", 0);

	if (stream < 0)
		return -1;
	return describe(request, zone,
			containers_dial(zone, request_process(request), port, stream, error));
}

static int update(struct request *request, struct zone *zone, struct error *error)
{
	return containers_update(zone, request_process(request),
				 json_get(request->params, "resources"), error);
}

static int freeze(struct request *request, struct zone *zone, struct error *error)
{
	return containers_freeze(zone, request_process(request),
				 json_is_true(request->params, "frozen"), error);
}

static int signal_all(struct request *request, struct zone *zone, struct error *error)
{
	return containers_signal(zone, request_process(request), request_signal(request), error);
}

static int measure(struct request *request, struct zone *zone, struct error *error)
{
	struct alcove_usage usage;

	if (containers_measure(zone, request_process(request), &usage, error))
		return -1;
	json_set_integer(request->result, "memory_bytes", (int64_t)usage.memory_bytes);
	json_set_integer(request->result, "memory_limit_bytes", (int64_t)usage.memory_limit_bytes);
	json_set_integer(request->result, "pids", (int64_t)usage.pids);
	json_set_integer(request->result, "cpu_usage_us", (int64_t)usage.cpu_us);
	json_set_integer(request->result, "oom_kills", (int64_t)usage.oom_kills);
	return 0;
}

static int release(struct request *request, struct zone *zone, struct error *error)
{
	(void)error;
	trees_release(zone, json_string(request->params, "id", ""));
	return 0;
}

static int check_id(const char *id, struct error *error)
{
	return *id && strlen(id) < SHARE_OWNER_BYTES
		       ? 0
		       : error_set(error, EINVAL, "must have 1 to %d characters",
				   SHARE_OWNER_BYTES - 1);
}

static int check_cgroup(const char *path, struct error *error)
{
	if (!pattern_matches("^/sys/fs/cgroup/.+/[^/]+$", path) || strstr(path, "/.."))
		return error_set(error, EINVAL, "'%.200s' is not two levels below /sys/fs/cgroup",
				 path);
	return 0;
}

/* clang-format off */
#define ID_PARAM {"id", FIELD_STRING, .is_required = true, .check = check_id}
#define CONTAINER_PARAMS ZONE_PARAM, PROCESS_PARAM
#define STREAM_PARAMS {"stdin", .type = FIELD_BOOL}, WINDOW_PARAMS
/* clang-format on */

static const struct field create_params[] = {
	ID_PARAM,
	{"bundle", FIELD_OBJECT, .is_required = true},
	{"cgroup", FIELD_STRING, .check = check_cgroup},
	{"stand_in", FIELD_INTEGER, .max = INT32_MAX},
	{"zone", .type = FIELD_STRING},
	{"joins", FIELD_INTEGER, FIELD_MAP, .min = ALCOVE_MAIN_PROCESS, .max = UINT32_MAX},
	STREAM_PARAMS,
	{0},
};

static const struct field check_params[] = {{"bundle", FIELD_OBJECT, .is_required = true}, {0}};
static const struct field container_params[] = {CONTAINER_PARAMS, {0}};
static const struct field exec_params[] = {
	CONTAINER_PARAMS, {"settings", FIELD_OBJECT, .is_required = true}, STREAM_PARAMS, {0}};
static const struct field dial_params[] = {
	CONTAINER_PARAMS,
	{"port", FIELD_INTEGER, .is_required = true, .min = 1, .max = UINT16_MAX},
	{0}};
static const struct field update_params[] = {
	CONTAINER_PARAMS, {"resources", FIELD_OBJECT, .is_required = true}, {0}};
static const struct field freeze_params[] = {
	CONTAINER_PARAMS, {"frozen", FIELD_BOOL, .is_required = true}, {0}};
static const struct field signal_params[] = {
	CONTAINER_PARAMS, SIGNAL_PARAM(.is_required = true), {0}};
static const struct field release_params[] = {ZONE_PARAM, ID_PARAM, {0}};

const struct method container_methods[] = {
	{"container.create", create_params, .call = create, .recording = RECORD_ITSELF},
	{"container.check", check_params, .call = check, .recording = RECORD_NEVER},
	{"container.start", container_params, .call_on = start},
	{"container.network", container_params, .call_on = follow_network,
	 .recording = RECORD_NEVER},
	{"container.exec", exec_params, .call_on = exec},
	{"container.dial", dial_params, .call_on = dial},
	{"container.update", update_params, .call_on = update},
	{"container.freeze", freeze_params, .call_on = freeze},
	{"container.signal", signal_params, .call_on = signal_all},
	{"container.usage", container_params, .call_on = measure, .recording = RECORD_NEVER},
	{"container.release", release_params, .call_on = release},
	{0},
};
