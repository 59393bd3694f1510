/* The methods that make zones and start them. */
#include <string.h>

#include "agent/audit/commands.h"
#include "agent/control.h"
#include "agent/creation.h"
#include "agent/request.h"
#include "agent/run.h"
#include "agent/workload.h"
#include "base/scope.h"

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

	zone->status.is_restarting = false;

	int answer = is_attached && stream_fd < 0 ? -1 : run_begin(zone, &launch, error);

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

static int join_run(struct request *request, struct zone *zone, struct error *error)
{
	if (zone->status.state == ZONE_PAUSED)
		return control_require_running(zone, error);
	if (json_is_true(request->params, "attach"))
		return error_set(error, EBUSY, "zone %s is already running; use 'alcove attach %s'",
				 zone->name, zone->name);
	describe_run(zone, request->result);
	return 0;
}

/* The client hears of the failure, and the zone's policy holds all the same. */
static int fail_start(struct zone *zone, const struct error *error)
{
	if (!zone->is_removed && !zone->run.is_active)
		run_note_failed_start(zone, error);
	return -1;
}

static int start(struct request *request, struct zone *zone, struct error *error)
{
	if (refuse_engines(zone, error))
		return -1;
	if (run_await_turn(zone, false, request->reader.socket, error))
		return fail_start(zone, error);
	if (zone->run.is_active)
		return join_run(request, zone, error);

	scoped_fd int answer = launch_for(request, zone, error);

	return answer < 0 ? fail_start(zone, error) : answer_start(request, zone, answer, error);
}

static int restart(struct request *request, struct zone *zone, struct error *error)
{
	if (refuse_engines(zone, error))
		return -1;
	zone->holds++;

	int result = control_stop_politely(zone, request->params, error);

	zone->holds--;
	/* The user did not ask for it to stay down, should that run end after all. */
	if (result && status_is_live(&zone->status)) {
		zone->status.is_stopped_by_user = false;
		run_commit_status(zone);
	}
	result = result ? fail_start(zone, error) : start(request, zone, error);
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

	if (!zone)
		return -1;

	bool has_turn = !run_await_turn(zone, false, request->reader.socket, error);

	if (has_turn && zone->run.is_active)
		return join_run(request, zone, error);

	scoped_fd int answer = has_turn ? launch_for(request, zone, error) : -1;

	if (answer >= 0)
		return answer_start(request, zone, answer, error);
	creation_undo(zone);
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
