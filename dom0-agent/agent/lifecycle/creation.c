#include "agent/lifecycle/creation.h"

#include <sys/random.h>
#include <sys/stat.h>

#include "agent/features/secrets/grants.h"
#include "agent/host/admission.h"
#include "agent/host/host.h"
#include "agent/lifecycle/members.h"
#include "agent/model/config.h"
#include "agent/model/workload.h"
#include "agent/zone/events.h"
#include "agent/zone/store.h"
#include "agent/zone/zones.h"
#include "base/encoding.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/timestamp.h"

static int make_id(char id[ZONE_ID_LENGTH + 1], struct error *error)
{
	unsigned char bytes[ZONE_ID_LENGTH / 2];

	if (getrandom(bytes, sizeof(bytes), 0) != sizeof(bytes))
		return error_from_errno(error, "cannot make an id");
	hex_encode(bytes, sizeof(bytes), id);
	return 0;
}

static int check_for_host(const struct zone_config *config, struct error *error)
{
	struct alcove_host_info info;

	if (host_read_info(&info, error))
		return -1;
	if (config->audiences.count && !host.settings.identity.is_enabled)
		return error_set(error, ENOTSUP,
				 "an audience needs identities, which are turned off");
	return admission_check_size(config->size, &info, error);
}

static int check_workload(const struct zone *zone, struct error *error)
{
	scoped_spec struct spec spec = {0};

	workload_main_spec(zone->config, &zone->image, (struct alcove_window){0}, &spec);
	if (spec.too_large)
		return error_set(error, EMSGSIZE, "the command and its environment exceed %u MiB",
				 ALCOVE_MAX_SPEC_BYTES >> 20);
	if (!spec_find(&spec, ALCOVE_SPEC_ARG))
		return error_set(error, EINVAL,
				 "the image has no command; give one after its name");
	return 0;
}

static char *resolve_source(const char *source, struct error *error)
{
	scoped_memory char *real = realpath(source, NULL);
	struct stat file;

	if (!real || stat(real, &file))
		error_from_errno(error, "cannot mount %s", source);
	else if (!S_ISDIR(file.st_mode) && !S_ISREG(file.st_mode))
		error_set(
			error, EINVAL,
			"cannot mount %s: sockets, pipes and devices do not reach into another kernel",
			source);
	else
		return memory_printf("%s", real);
	return NULL;
}

/* Takes over the image. */
static struct zone *reserve_with(const struct zone_config *given, const char *id,
				 struct image image, struct error *error)
{
	struct new_zone new_zone = {id, &image, host.settings.default_disk_bytes, resolve_source};
	struct zone_config *config = config_complete(given, &new_zone, error);

	if (!config) {
		cJSON_Delete(image.document);
		return NULL;
	}

	struct zone *zone = zone_new(id, config, image);

	zone->created_ms = timestamp_now();
	if (!check_workload(zone, error) && !grants_check_earned(zone, error) &&
	    !zones_add(zone, error))
		return zone;
	zone_release(&zone);
	return NULL;
}

struct zone *creation_reserve(const struct zone_config *config, const struct caller *caller,
			      struct error *error)
{
	char id[ZONE_ID_LENGTH + 1];

	if (check_for_host(config, error) || make_id(id, error))
		return NULL;
	if (config->engine.cgroup)
		return reserve_with(config, id, image_decode(cJSON_CreateObject()), error);

	cJSON *image = images_acquire(config->image, config->pull, caller, error);

	if (!image)
		return NULL;

	struct zone *zone = reserve_with(config, id, image_decode(image), error);

	images_release();
	return zone;
}

struct zone *creation_reserve_heir(const struct snapshot *snapshot, const char *name,
				   const cJSON *publish, struct error *error)
{
	struct lineage lineage = lineage_decode(json_get(snapshot->record, "lineage"));
	char id[ZONE_ID_LENGTH + 1];
	struct zone_config *config =
		make_id(id, error)
			? NULL
			: config_inherit(json_get(snapshot->record, "config"),
					 &(struct heir){id, lineage.parent, name, publish}, error);

	if (!config)
		return NULL;

	struct zone *zone =
		zone_new(id, config,
			 image_decode(cJSON_Duplicate(json_get(snapshot->record, "image"), true)));

	zone->created_ms = timestamp_now();
	zone->lineage = lineage;
	if (!check_for_host(config, error) && !zones_add(zone, error))
		return zone;
	zone_release(&zone);
	return NULL;
}

static int store_and_publish(struct zone *zone, int heritage, struct error *error)
{
	if (members_enrol(zone, error)) {
		zones_remove(zone);
		return -1;
	}
	/* The first disk of each size takes a run of mke2fs. */
	pthread_mutex_unlock(&zone->lock);

	bool has_failed = store_create(zone, heritage, error);

	pthread_mutex_lock(&zone->lock);
	if (has_failed) {
		members_forget(zone);
		zones_remove(zone);
		return -1;
	}
	zones_publish(zone);
	events_emit(zone, VIR_DOMAIN_EVENT_DEFINED);
	return 0;
}

int creation_finish(struct zone *zone, bool is_to_start, struct error *error)
{
	zone->is_one_shot = is_to_start && zone->config->auto_remove;
	return store_and_publish(zone, -1, error);
}

int creation_finish_heir(struct zone *zone, const struct snapshot *snapshot, struct error *error)
{
	zone->is_one_shot = zone->config->auto_remove;
	return store_and_publish(zone, snapshot->folder, error);
}
