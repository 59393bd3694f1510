/* The methods that stop, pause, await and remove zones. */
#include <errno.h>
#include <signal.h>

#include "agent/control.h"
#include "agent/request.h"
#include "agent/run.h"
#include "agent/shutdown.h"
#include "agent/workload.h"
#include "base/units.h"
#include "policy/names.h"

static int stop(struct request *request, struct zone *zone, struct error *error)
{
	return control_stop_politely(zone, request->params, error);
}

static int kill_main(struct request *request, struct zone *zone, struct error *error)
{
	int signal = names_signal(json_string(request->params, "signal", "KILL"), error);
	bool is_stop =
		signal == SIGKILL ||
		signal == workload_stop_signal(zone->config, json_get(zone->image, "config"));
	bool was_restarting = zone->status.is_restarting;

	if (is_stop)
		control_note_user_stop(zone);
	if (is_stop && was_restarting)
		return 0;
	if (control_require_live(zone, error))
		return -1;
	if (signal == SIGKILL)
		return control_stop(zone, SIGKILL, 0, error);
	return control_signal(zone, ALCOVE_MAIN_PROCESS, signal, error);
}

static int pause_zone(struct request *request, struct zone *zone, struct error *error)
{
	(void)request;
	return control_set_paused(zone, true, error);
}

static int unpause_zone(struct request *request, struct zone *zone, struct error *error)
{
	(void)request;
	return control_set_paused(zone, false, error);
}

static int await_end(struct request *request, struct zone *zone, struct error *error)
{
	struct zone_status ending = zone->status;
	bool is_awaited = json_integer(request->params, "run", ending.runs) == ending.runs;

	if (is_awaited && status_is_live(&ending) &&
	    zone_await_end(zone, request->reader.socket, -1, &ending, error))
		return -1;
	status_describe(&ending, request->result);
	return 0;
}

static bool writes_what_outlives_it(const struct zone *zone)
{
	for (const cJSON *mount = json_first(zone->config, "mounts"); mount; mount = mount->next)
		if (!json_is_true(mount, "read_only"))
			return true;
	return zone->config_state == CONFIG_GUESSED;
}

/* Fails if a flush that mattered was cut short. The run is over in any case. */
static int end_for_removal(struct request *request, struct zone *zone, struct error *error)
{
	int result = 0;

	zone->holds++;
	while (zone->run.is_active) {
		if (json_is_true(request->params, "no_flush"))
			control_abort(zone);
		else
			result |= control_end(zone, VMM_REASON_DESTROYED,
					      VMM_DISPOSABLE | VMM_URGENT, error);
	}
	zone->holds--;
	if (!result || writes_what_outlives_it(zone))
		return result;
	json_set_string(request->result, "warning", error->message);
	return 0;
}

static int remove_zone(struct request *request, struct zone *zone, struct error *error)
{
	bool takes_volumes = json_is_true(request->params, "volumes") ||
			     json_is_true(zone->config, "auto_remove");

	if (!json_is_true(request->params, "force") &&
	    (zone->run.is_active || zone->status.is_restarting))
		return error_set(error, EBUSY,
				 "zone %s is %s; stop it first, or use 'alcove rm -f'", zone->name,
				 zone->status.state == ZONE_PAUSED ? "paused" : "running");

	int result = end_for_removal(request, zone, error);

	if (!zone->is_removed &&
	    run_remove_zone(zone, takes_volumes ? STORE_WITH_VOLUMES : STORE_KEEP_VOLUMES, error))
		return -1;
	return result;
}

static int stop_host(struct request *request, struct error *error)
{
	(void)request;
	return shutdown_zones(error);
}

const struct field stop_params[] = {
	ZONE_PARAM,
	{"signal", FIELD_STRING, .check = config_check_signal},
	{"timeout", FIELD_INTEGER, .min = -1, .max = CONFIG_MAX_STOP_SECONDS},
	{0},
};

static const struct field kill_params[] = {
	ZONE_PARAM, {"signal", FIELD_STRING, .check = config_check_signal}, {0}};
static const struct field wait_params[] = {
	ZONE_PARAM, {"run", FIELD_INTEGER, .max = UNITS_MAX}, {0}};
static const struct field remove_params[] = {
	ZONE_PARAM,
	{"force", .type = FIELD_BOOL},
	{"volumes", .type = FIELD_BOOL},
	{"no_flush", .type = FIELD_BOOL},
	{0},
};

const struct method lifecycle_methods[] = {
	{"stop", stop_params, .call_on = stop},
	{"kill", kill_params, .call_on = kill_main},
	{"pause", zone_params, .call_on = pause_zone},
	{"unpause", zone_params, .call_on = unpause_zone},
	{"wait", wait_params, .call_on = await_end},
	{"remove", remove_params, .call_on = remove_zone},
	{"host.stop", no_params, .call = stop_host},
	{0},
};
