/* The methods behind alcove-oci. A container is known by its zone and its main process there. */
#include <inttypes.h>
#include <string.h>

#include "agent/audit/commands.h"
#include "agent/control.h"
#include "agent/creation.h"
#include "agent/engine/annotations.h"
#include "agent/engine/bundle_check.h"
#include "agent/engine/trees.h"
#include "agent/engine/uplink.h"
#include "agent/grants.h"
#include "agent/registry.h"
#include "agent/request.h"
#include "agent/run.h"
#include "agent/workload.h"
#include "base/pattern.h"
#include "base/scope.h"
#include "policy/names.h"
#include "protocol/share.h"

static uint32_t container_param(const struct request *request)
{
	return (uint32_t)json_integer(request->params, "process", ALCOVE_MAIN_PROCESS);
}

static int require_engines(const struct zone *zone, struct error *error)
{
	if (!config_engine(zone->config))
		return error_set(error, EINVAL, "zone %s is not a container engine's", zone->name);
	return control_require_running(zone, error);
}

static void name_after_container(cJSON *config, const char *id)
{
	struct error ignored;
	scoped_zone struct zone *namesake = registry_acquire(id, &ignored);

	/* An engine's ids are unique only within one of its namespaces. */
	if (!config_check_name(id, &ignored) && !(namesake && !strcmp(namesake->name, id)))
		json_set_string(config, "name", id);
}

static struct zone *make_zone(struct request *request, struct error *error)
{
	struct alcove_host_info info;
	scoped_json cJSON *config =
		host_read_info(&info, error)
			? NULL
			: annotations_make_config(request->params, info.cpus, error);

	if (!config)
		return NULL;
	name_after_container(config, json_string(request->params, "id", ""));
	return creation_make(request, config, true, error);
}

static int create_first(struct request *request, const struct bundle *bundle, struct error *error)
{
	scoped_zone struct zone *zone = make_zone(request, error);
	bool has_turn = zone && !run_await_turn(zone, false, request->reader.socket, error);
	scoped_fd int stream_fd = has_turn ? request_give_stream(request, error) : -1;
	struct launch launch = {.stream_fd = stream_fd, .bundle = bundle};
	scoped_fd int answer = stream_fd < 0 ? -1 : run_begin(zone, &launch, error);

	if (zone && answer < 0)
		creation_undo(zone);
	if (answer < 0)
		return -1;
	json_set_string(request->result, "zone", zone->id);
	json_set_integer(request->result, "process", ALCOVE_MAIN_PROCESS);
	return run_await_start(zone, answer, &request->exit_code, error);
}

static int add_process(struct request *request, struct zone *zone, uint32_t flags,
		       struct spec *spec, struct error *error)
{
	struct vmm_request order = {.verb = VMM_EXEC,
				    .flags = flags | VMM_AWAIT_START |
					     bundle_stream_flags(request->params)};
	scoped_fd int stream_fd = request_give_stream(request, error);
	struct vmm_reply reply;

	if (stream_fd < 0 || grants_add_to_spec(zone, spec, error))
		return -1;
	if (control_call(zone, &order, stream_fd, spec, &reply, error)) {
		if (error->code == ENOENT || error->code == EACCES)
			request->exit_code = error->code == ENOENT ? ALCOVE_CODE_NOT_FOUND
								   : ALCOVE_CODE_CANNOT_RUN;
		return -1;
	}
	json_set_string(request->result, "zone", zone->id);
	json_set_integer(request->result, "process", reply.process);
	return 0;
}

static int create_later(struct request *request, const struct bundle *bundle, struct error *error)
{
	scoped_zone struct zone *zone =
		registry_acquire(json_string(request->params, "zone", ""), error);
	scoped_spec struct spec spec = {0};

	commands_record(request, zone);
	if (!zone || require_engines(zone, error))
		return -1;
	if (!bundle_describe(bundle, zone, &spec, error) &&
	    !add_process(request, zone, VMM_NEW_CONTAINER, &spec, error))
		return 0;
	trees_release(zone, json_string(request->params, "id", ""));
	return -1;
}

static int create(struct request *request, struct error *error)
{
	struct bundle bundle = {request->params, request->reader.fds[0]};

	if (bundle_check(json_get(request->params, "bundle"), error))
		return -1;
	if (bundle.mount_namespace < 0)
		return error_set(error, EINVAL, "the request lacks the engine's mount namespace");
	return (json_get(request->params, "zone") ? create_later : create_first)(request, &bundle,
										 error);
}

static int adjust(struct request *request, struct zone *zone, const struct spec *spec,
		  struct vmm_reply *reply, struct error *error)
{
	struct vmm_request order = {.verb = VMM_ADJUST, .process = container_param(request)};

	return require_engines(zone, error) ? -1
					    : control_call(zone, &order, -1, spec, reply, error);
}

static int connect_uplink(struct zone *zone, int network_namespace, struct spec *spec,
			  struct error *error)
{
	struct vmm_request order = {.verb = VMM_NETWORK, .flags = VMM_RAW_LINK};
	scoped_fd int tap = -1;
	struct vmm_reply reply;

	if (uplink_take_over(network_namespace, &tap, spec, error))
		return -1;
	return tap < 0 ? 0 : control_call(zone, &order, tap, NULL, &reply, error);
}

/* Only now is the network whole: some engines set it up after the container is created. */
static int start(struct request *request, struct zone *zone, struct error *error)
{
	scoped_spec struct spec spec = {0};
	struct vmm_reply reply;

	if (container_param(request) == ALCOVE_MAIN_PROCESS &&
	    !strcmp(json_string(zone->config, "network", ""), "engine") &&
	    connect_uplink(zone, request->reader.fds[0], &spec, error))
		return -1;
	spec_add(&spec, ALCOVE_SPEC_RELEASE, "");
	return adjust(request, zone, &spec, &reply, error);
}

static int exec(struct request *request, struct zone *zone, struct error *error)
{
	const cJSON *process = json_get(request->params, "settings");
	scoped_spec struct spec spec = {0};

	if (require_engines(zone, error) || bundle_check_process(process, error) ||
	    bundle_describe_process(process, request->params, &spec, error))
		return -1;
	spec_add_format(&spec, ALCOVE_SPEC_CONTAINER, "%u", container_param(request));
	return add_process(request, zone, 0, &spec, error);
}

static int update(struct request *request, struct zone *zone, struct error *error)
{
	const cJSON *resources = json_get(request->params, "resources");
	scoped_spec struct spec spec = {0};
	struct vmm_reply reply;

	if (bundle_check_resources(resources, error) ||
	    bundle_describe_resources(
		    resources, zone, container_param(request) == ALCOVE_MAIN_PROCESS, &spec, error))
		return -1;
	return adjust(request, zone, &spec, &reply, error);
}

static int freeze(struct request *request, struct zone *zone, struct error *error)
{
	scoped_spec struct spec spec = {0};
	struct vmm_reply reply;

	spec_add_format(&spec, ALCOVE_SPEC_CGROUP, "cgroup.freeze=%d",
			json_is_true(request->params, "frozen"));
	return adjust(request, zone, &spec, &reply, error);
}

static int signal_all(struct request *request, struct zone *zone, struct error *error)
{
	scoped_spec struct spec spec = {0};
	struct vmm_reply reply;

	spec_add_format(&spec, ALCOVE_SPEC_SIGNAL_ALL, "%d",
			names_signal(json_string(request->params, "signal", ""), error));
	return adjust(request, zone, &spec, &reply, error);
}

static int usage(struct request *request, struct zone *zone, struct error *error)
{
	struct vmm_reply reply = {0};

	if (adjust(request, zone, &(struct spec){0}, &reply, error))
		return -1;
	json_set_integer(request->result, "memory_bytes", (int64_t)reply.usage.memory_bytes);
	json_set_integer(request->result, "memory_limit_bytes",
			 (int64_t)reply.usage.memory_limit_bytes);
	json_set_integer(request->result, "pids", (int64_t)reply.usage.pids);
	json_set_integer(request->result, "cpu_usage_us", (int64_t)reply.usage.cpu_us);
	json_set_integer(request->result, "oom_kills", (int64_t)reply.usage.oom_kills);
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
#define PROCESS_RANGE .min = ALCOVE_MAIN_PROCESS, .max = UINT32_MAX
#define CONTAINER_PARAMS ZONE_PARAM, {"process", FIELD_INTEGER, PROCESS_RANGE}
#define STREAM_PARAMS {"stdin", .type = FIELD_BOOL}, WINDOW_PARAMS
/* clang-format on */

static const struct field create_params[] = {
	ID_PARAM,
	{"bundle", FIELD_OBJECT, .is_required = true},
	{"cgroup", FIELD_STRING, .check = check_cgroup},
	{"zone", .type = FIELD_STRING},
	{"joins", FIELD_INTEGER, FIELD_MAP, PROCESS_RANGE},
	STREAM_PARAMS,
	{0},
};

static const struct field container_params[] = {CONTAINER_PARAMS, {0}};
static const struct field exec_params[] = {
	CONTAINER_PARAMS, {"settings", FIELD_OBJECT, .is_required = true}, STREAM_PARAMS, {0}};
static const struct field update_params[] = {
	CONTAINER_PARAMS, {"resources", FIELD_OBJECT, .is_required = true}, {0}};
static const struct field freeze_params[] = {
	CONTAINER_PARAMS, {"frozen", FIELD_BOOL, .is_required = true}, {0}};
static const struct field signal_params[] = {
	CONTAINER_PARAMS,
	{"signal", FIELD_STRING, .is_required = true, .check = config_check_signal},
	{0}};
static const struct field release_params[] = {ZONE_PARAM, ID_PARAM, {0}};

const struct method container_methods[] = {
	{"container.create", create_params, .call = create, .records_itself = true},
	{"container.start", container_params, .call_on = start},
	{"container.exec", exec_params, .call_on = exec},
	{"container.update", update_params, .call_on = update},
	{"container.freeze", freeze_params, .call_on = freeze},
	{"container.signal", signal_params, .call_on = signal_all},
	{"container.usage", container_params, .call_on = usage},
	{"container.release", release_params, .call_on = release},
	{0},
};
