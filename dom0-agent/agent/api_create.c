/* The methods that make zones and start them. */
#include <string.h>

#include "agent/audit/commands.h"
#include "agent/control.h"
#include "agent/creation.h"
#include "agent/registry.h"
#include "agent/request.h"
#include "agent/run.h"
#include "agent/workload.h"
#include "lib/scope.h"

static struct zone *create_zone(struct request *request, bool is_to_start, struct error *error)
{
	const cJSON *config = json_get(request->params, "config");

	if (!config_engine(config) && strcmp(json_string(config, "network", ""), "engine") != 0)
		return creation_make(request, config, is_to_start, error);
	commands_record(request, NULL);
	error_set(error, EINVAL,
		  "only alcove-oci makes zones for an engine; the networks are gateway and none");
	return NULL;
}

static void describe_run(const struct zone *zone, cJSON *result)
{
	json_set_string(result, "id", zone->id);
	json_set_integer(result, "run", zone->status.runs);
	json_set_bool(result, "tty", json_is_true(zone->config, "tty"));
	json_set_bool(result, "interactive", json_is_true(zone->config, "interactive"));
}

static int launch_for(struct request *request, struct zone *zone, struct error *error)
{
	bool is_attached = json_is_true(request->params, "attach");
	scoped_fd int stream_fd = is_attached ? request_give_stream(request, error) : -1;
	struct launch launch = {
		.stream_fd = stream_fd,
		.ends_input = is_attached && json_is_true(request->params, "stdin") &&
			      !json_is_true(zone->config, "tty"),
		.window = workload_window(request->params),
	};

	if (is_attached && stream_fd < 0)
		return -1;
	zone->status.is_restarting = false;

	int answer = run_begin(zone, &launch, error);

	if (answer < 0)
		registry_publish(zone);
	describe_run(zone, request->result);
	return answer;
}

/*
 * A client with a stream is answered at once, so that it can send input and signals during the
 * boot. It learns of a failure from the stream.
 */
static int answer_start(struct request *request, struct zone *zone, int answer, struct error *error)
{
	if (!request->fd_count)
		return run_await_start(zone, answer, &request->exit_code, error);
	/* A client that left before it got its stream would never learn of this run. */
	if (request_reply(request)) {
		control_note_user_stop(zone);
		return control_destroy(zone, error);
	}
	run_await_start(zone, answer, &request->exit_code, error);
	return 0;
}

static int refuse_engines(const struct zone *zone, struct error *error)
{
	if (config_engine(zone->config))
		return error_set(error, ENOTSUP,
				 "zone %s belongs to a container engine; start it there",
				 zone->name);
	return 0;
}

static int start(struct request *request, struct zone *zone, struct error *error)
{
	if (refuse_engines(zone, error) || run_await_errands(zone, request->reader.socket, error))
		return -1;
	if (zone->status.state == ZONE_PAUSED)
		return control_require_running(zone, error);
	if (zone->run.is_active && json_is_true(request->params, "attach"))
		return error_set(error, EBUSY, "zone %s is already running; use 'alcove attach %s'",
				 zone->name, zone->name);
	if (zone->run.is_active) {
		describe_run(zone, request->result);
		return 0;
	}

	scoped_fd int answer = launch_for(request, zone, error);

	return answer < 0 ? -1 : answer_start(request, zone, answer, error);
}

static int restart(struct request *request, struct zone *zone, struct error *error)
{
	if (refuse_engines(zone, error))
		return -1;
	zone->holds++;

	int result = control_stop_politely(zone, request->params, error);

	zone->holds--;
	if (!result)
		result = start(request, zone, error);
	if (result && status_has_ended(&zone->status))
		run_auto_remove(zone);
	return result;
}

static int create(struct request *request, struct error *error)
{
	scoped_zone struct zone *zone = create_zone(request, false, error);

	if (zone)
		json_set_string(request->result, "id", zone->id);
	return zone ? 0 : -1;
}

/* One request, so that no client can die between the two steps and leave a zone behind. */
static int run(struct request *request, struct error *error)
{
	scoped_zone struct zone *zone = create_zone(request, true, error);
	scoped_fd int answer = zone ? launch_for(request, zone, error) : -1;
	struct error ignored;

	if (answer >= 0)
		return answer_start(request, zone, answer, error);
	if (zone)
		run_remove_zone(zone, &ignored);
	return -1;
}

/* clang-format off */
#define CONFIG_PARAM {"config", FIELD_OBJECT, .is_required = true}
#define ATTACH_PARAMS {"attach", .type = FIELD_BOOL}, {"stdin", .type = FIELD_BOOL}, \
		      INLINE_PARAM, WINDOW_PARAMS
/* clang-format on */

static const struct field create_params[] = {CONFIG_PARAM, {0}};
static const struct field run_params[] = {CONFIG_PARAM, ATTACH_PARAMS, {0}};
static const struct field start_params[] = {ZONE_PARAM, ATTACH_PARAMS, {0}};

const struct method create_methods[] = {
	{"create", create_params, .call = create, .records_itself = true},
	{"run", run_params, .call = run, .records_itself = true},
	{"start", start_params, .call_on = start},
	{"restart", stop_params, .call_on = restart},
	{0},
};
