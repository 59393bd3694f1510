/* The methods that make zones and start them. */
#include <sys/random.h>

#include "agent/admission.h"
#include "agent/audit/commands.h"
#include "agent/control.h"
#include "agent/events.h"
#include "agent/grants.h"
#include "agent/images.h"
#include "agent/mounts.h"
#include "agent/registry.h"
#include "agent/request.h"
#include "agent/run.h"
#include "agent/store.h"
#include "agent/volumes.h"
#include "agent/workload.h"
#include "lib/hex.h"
#include "lib/memory.h"
#include "lib/scope.h"
#include "lib/timestamp.h"

#define DEFAULT_NAME_ID_LENGTH 8

static int make_id(char id[ZONE_ID_LENGTH + 1], struct error *error)
{
	unsigned char bytes[ZONE_ID_LENGTH / 2];

	if (getrandom(bytes, sizeof(bytes), 0) != sizeof(bytes))
		return error_from_errno(error, "cannot make an id");
	hex_encode(bytes, sizeof(bytes), id);
	return 0;
}

/* Returns a copy with the defaults that must stay as they are for the zone's life. */
static cJSON *complete_config(const cJSON *given, const char *id)
{
	scoped_memory char *name = memory_printf("zone-%.*s", DEFAULT_NAME_ID_LENGTH, id);
	scoped_memory char *hostname = memory_printf("%.*s", ZONE_SHORT_ID_LENGTH, id);
	cJSON *config = cJSON_Duplicate(given, true);

	if (!json_get(config, "name"))
		json_set_string(config, "name", name);
	if (!json_get(config, "hostname"))
		json_set_string(config, "hostname", hostname);
	if (!json_get(config, "disk_bytes"))
		json_set_integer(config, "disk_bytes", (int64_t)host.settings.default_disk_bytes);
	return config;
}

static int check_for_host(const cJSON *config, struct error *error)
{
	struct alcove_host_info info;

	if (config_check(config, error) || host_read_info(&info, error))
		return -1;
	return admission_check_size(config_size(config), &info, error);
}

static int check_workload(const struct zone *zone, struct error *error)
{
	scoped_spec struct spec spec = {0};

	workload_main_spec(zone->config, json_get(zone->image, "config"), workload_window(NULL),
			   &spec);
	if (spec.too_large)
		return error_set(error, EMSGSIZE, "the command and its environment exceed %u MiB",
				 ALCOVE_MAX_SPEC_BYTES >> 20);
	if (!spec_find(&spec, ALCOVE_SPEC_ARG))
		return error_set(error, EINVAL,
				 "the image has no command; give one after its name");
	return 0;
}

/* Returns the zone locked and referenced, with its name reserved. */
static struct zone *register_zone(const struct request *request, const cJSON *config,
				  struct error *error)
{
	char id[ZONE_ID_LENGTH + 1];

	if (check_for_host(config, error) || make_id(id, error))
		return NULL;

	cJSON *image = images_acquire(json_string(config, "image", ""),
				      json_string(config, "pull", "missing"), request, error);

	if (!image)
		return NULL;

	struct zone *zone = zone_new(id, complete_config(config, id), image);

	zone->created_ms = timestamp_now();

	bool has_failed = mounts_resolve(zone->config, error) || check_workload(zone, error) ||
			  grants_check_earned(zone, error) || registry_add(zone, error);

	images_release();
	if (!has_failed)
		return zone;
	zone_release(&zone);
	return NULL;
}

static struct zone *create_zone(struct request *request, bool is_to_start, struct error *error)
{
	struct zone *zone = register_zone(request, json_get(request->params, "config"), error);

	commands_record(request, zone);
	if (!zone)
		return NULL;
	zone->is_one_shot = is_to_start && json_is_true(zone->config, "auto_remove");
	if (volumes_create_for(zone->config, error) || store_create(zone, error)) {
		registry_remove(zone);
		zone_release(&zone);
		return NULL;
	}
	registry_publish(zone);
	events_emit(zone, VIR_DOMAIN_EVENT_DEFINED);
	return zone;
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

static int start(struct request *request, struct zone *zone, struct error *error)
{
	if (run_await_errands(zone, request->reader.socket, error))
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
