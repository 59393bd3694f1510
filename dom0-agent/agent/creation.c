#include "agent/creation.h"

#include <err.h>
#include <sys/random.h>

#include "agent/admission.h"
#include "agent/anonymous.h"
#include "agent/audit/commands.h"
#include "agent/events.h"
#include "agent/grants.h"
#include "agent/identity.h"
#include "agent/images.h"
#include "agent/mounts.h"
#include "agent/registry.h"
#include "agent/run.h"
#include "agent/store.h"
#include "agent/workload.h"
#include "base/hex.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/timestamp.h"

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
	if (json_first(config, "audiences") && !identity_is_enabled())
		return error_set(error, ENOTSUP,
				 "an audience needs identities, which are turned off");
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

	bool has_image = !config_engine(config);
	cJSON *image =
		!has_image ? cJSON_CreateObject()
			   : images_acquire(json_string(config, "image", ""),
					    json_string(config, "pull", "missing"), request, error);

	if (!image)
		return NULL;

	struct zone *zone = zone_new(id, complete_config(config, id), image);

	zone->created_ms = timestamp_now();

	bool has_failed =
		anonymous_add_volumes(zone->config, json_get(image, "config"), id, error) ||
		mounts_resolve(zone->config, error) || check_workload(zone, error) ||
		grants_check_earned(zone, error) || registry_add(zone, error);

	if (has_image)
		images_release();
	if (!has_failed)
		return zone;
	zone_release(&zone);
	return NULL;
}

struct zone *creation_make(struct request *request, const cJSON *config, bool is_to_start,
			   struct error *error)
{
	struct zone *zone = register_zone(request, config, error);

	commands_record(request, zone);
	if (!zone)
		return NULL;
	zone->is_one_shot = is_to_start && json_is_true(zone->config, "auto_remove");
	/* The first disk of each size takes a run of mke2fs. */
	pthread_mutex_unlock(&zone->lock);

	bool has_failed = store_create(zone, error);

	pthread_mutex_lock(&zone->lock);
	if (has_failed) {
		registry_remove(zone);
		zone_release(&zone);
		return NULL;
	}
	registry_publish(zone);
	events_emit(zone, VIR_DOMAIN_EVENT_DEFINED);
	return zone;
}

void creation_undo(struct zone *zone)
{
	struct error error;

	if (!zone->is_removed && !zone->run.is_active && !zone->status.runs &&
	    run_remove_zone(zone, STORE_WITH_VOLUMES, &error))
		warnx("%s", error.message);
}
