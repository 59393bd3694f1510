/* The methods that make, start, stop, pause, await and remove zones. */
#include "agent/api/request.h"
#include "agent/features/review.h"
#include "agent/lifecycle/operations.h"
#include "agent/lifecycle/run.h"
#include "agent/lifecycle/update.h"
#include "agent/model/config.h"
#include "agent/zone/control.h"
#include "base/scope.h"

/* Returns as zones_acquire() does. */
static struct zone *create_zone(struct request *request, bool is_to_start, struct error *error)
{
	scoped_config struct zone_config *config =
		config_decode(json_get(request->params, "config"), error);

	if (config && (config->engine.cgroup || config->network == NETWORK_ENGINE)) {
		error_set(
			error, EINVAL,
			"only alcove-oci makes zones for an engine; the networks are gateway and none");
		config_release(&config);
	}
	return request_create_zone(request, config, is_to_start, error);
}

static int create(struct request *request, struct error *error)
{
	scoped_zone struct zone *zone = create_zone(request, false, error);

	if (zone)
		json_set_string(request->result, "id", zone->id);
	return zone ? 0 : -1;
}

/*
 * A client with a stream is answered at once, so that it can send input and signals during the
 * boot. It learns of a failure from the stream.
 */
static int answer_start(struct request *request, struct zone *zone, struct start *start,
			struct error *error)
{
	json_set_string(request->result, "id", zone->id);
	json_set_integer(request->result, "run", zone->status.runs);
	json_set_bool(request->result, CONFIG_KEY(tty), zone->config->process.tty);
	json_set_bool(request->result, CONFIG_KEY(interactive), zone->config->process.interactive);
	json_set_bool(request->result, "asks", zone->config->ask_ms);
	if ((request->fd_count || request->inline_fd >= 0) && request_reply(request)) {
		operation_abandon(zone, start);
		return 0;
	}

	int result = run_await_start(zone, start, error);

	request->exit_code = start->exit_code;
	return request->has_replied ? 0 : result;
}

/* Without a zone, it makes one. */
static int start_zone(struct request *request, struct zone *zone, struct error *error)
{
	struct start start = {START_FOR(request->caller.socket), .window = request_window(request)};
	bool is_attached = json_is_true(request->params, "attach");
	scoped_fd int stream = start.stream_fd =
		is_attached ? request_give_stream(request, error) : -1;

	if (is_attached && stream < 0)
		return -1;
	start.ends_input = is_attached && json_is_true(request->params, "stdin");

	scoped_zone struct zone *made = zone ? NULL : create_zone(request, true, error);

	if (zone ? operation_start(zone, &start, error)
		 : !made || operation_start_new(made, &start, error))
		return -1;
	/* A copy of the VMM's end would keep the stream open after the VMM has gone. */
	scope_close(&(int){take_fd(&stream)});
	return answer_start(request, zone ?: made, &start, error);
}

/* One request, so that no client can die between the two steps and leave a zone behind. */
static int run(struct request *request, struct error *error)
{
	request->is_binding = json_is_true(request->params, "bound");
	return start_zone(request, NULL, error);
}

static int stop_zone(struct request *request, struct zone *zone, struct error *error)
{
	struct stop stop = {0};

	request_decode(request, &stop);
	return operation_stop(zone, &stop, error);
}

static int restart(struct request *request, struct zone *zone, struct error *error)
{
	struct start start = {START_FOR(request->caller.socket)};
	struct stop stop = {0};

	request_decode(request, &stop);
	return operation_restart(zone, &stop, &start, error)
		       ? -1
		       : answer_start(request, zone, &start, error);
}

static int kill_main(struct request *request, struct zone *zone, struct error *error)
{
	return operation_kill(zone, request_signal(request), error);
}

static int pause_zone(struct request *request, struct zone *zone, struct error *error)
{
	(void)request;
	zone_await_stir(zone);
	return control_set_paused(zone, true, error);
}

static int unpause_zone(struct request *request, struct zone *zone, struct error *error)
{
	(void)request;
	return control_set_paused(zone, false, error);
}

static int await_end(struct request *request, struct zone *zone, struct error *error)
{
	struct zone_status ending;

	if (operation_wait(zone, json_integer(request->params, "run", -1), request->caller.socket,
			   &ending, error))
		return -1;
	status_describe(&ending, request->result);
	if (zone->config->auto_remove && review_is_pending(zone))
		json_set_string(request->result, "kept", zone->name);
	return 0;
}

static int remove_zone(struct request *request, struct zone *zone, struct error *error)
{
	struct removal removal = {0};

	request_decode(request, &removal);
	if (json_get(request->params, "revision")) {
		/* This removal is one of those under way. */
		if (json_integer(request->params, "revision", 0) != zone->rulings.revision ||
		    zone->rulings.under_way > 1)
			return error_set(error, EBUSY,
					 "the operator is changing zone %s; try again", zone->name);
		zone->rulings.are_refused = true;
	}

	int result = operation_remove(zone, &removal, error);

	zone->rulings.are_refused = false;
	if (!result && removal.warning.code)
		json_set_string(request->result, "warning", removal.warning.message);
	return result;
}

static int update(struct request *request, struct zone *zone, struct error *error)
{
	return update_zone(zone, json_get(request->params, "config"), error);
}

static int stop_host(struct request *request, struct error *error)
{
	(void)request;
	return operation_stop_host(error);
}

/* clang-format off */
#define CONFIG_PARAM {"config", FIELD_OBJECT, .is_required = true}
#define ATTACH_PARAMS {"attach", .type = FIELD_BOOL}, {"stdin", .type = FIELD_BOOL}, \
		      INLINE_PARAM, WINDOW_PARAMS
/* clang-format on */

static const struct field create_params[] = {CONFIG_PARAM, {0}};
static const struct field run_params[] = {CONFIG_PARAM, ATTACH_PARAMS, BOUND_PARAM, {0}};
static const struct field start_params[] = {ZONE_PARAM, ATTACH_PARAMS, {0}};
static const struct field update_params[] = {ZONE_PARAM, CONFIG_PARAM, {0}};
static const struct field kill_params[] = {ZONE_PARAM, SIGNAL_PARAM(), {0}};
static const struct field wait_params[] = {
	ZONE_PARAM, {"run", FIELD_INTEGER, .max = UNITS_MAX}, {0}};

static const struct field stop_params[] = {
	ZONE_PARAM,
	{"signal", INTO(struct stop, signal), .parse = words_parse_signal},
	{"timeout", INTO(struct stop, seconds), .min = -1, .max = CONFIG_MAX_STOP_SECONDS,
	 .default_number = STOP_OWN_SECONDS},
	{0},
};

static const struct field remove_params[] = {
	ZONE_PARAM,
	{"force", INTO(struct removal, is_forced)},
	{"volumes", INTO(struct removal, takes_volumes)},
	{"no_flush", INTO(struct removal, skips_flush)},
	{"revision", FIELD_INTEGER, .max = UNITS_MAX},
	{0},
};

const struct method zone_methods[] = {
	{"create", create_params, .call = create, .recording = RECORD_ITSELF},
	{"run", run_params, .call = run, .recording = RECORD_ITSELF},
	{"start", start_params, .call_on = start_zone},
	{"restart", stop_params, .call_on = restart},
	{"stop", stop_params, .call_on = stop_zone, .is_ruling = true},
	{"kill", kill_params, .call_on = kill_main, .is_ruling = true},
	{"pause", zone_params, .call_on = pause_zone, .is_ruling = true},
	{"unpause", zone_params, .call_on = unpause_zone},
	{"wait", wait_params, .call_on = await_end, .recording = RECORD_NEVER},
	{"remove", remove_params, .call_on = remove_zone, .is_ruling = true},
	{"update", update_params, .call_on = update, .is_ruling = true},
	{"host.stop", no_params, .call = stop_host},
	{0},
};
