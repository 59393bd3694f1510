#include "cli/views/host.h"

#include <inttypes.h>
#include <string.h>

#include "cli/client.h"
#include "cli/views/images.h"
#include "cli/views/phrases.h"
#include "cli/views/zones.h"

static void count_zones(cJSON *fields, const cJSON *zones)
{
	int running = 0, paused = 0, all = cJSON_GetArraySize(zones);

	for (const cJSON *zone = zones->child; zone; zone = zone->next) {
		running += !strcmp(zone_docker_state(zone), "running");
		paused += !strcmp(zone_docker_state(zone), "paused");
	}
	json_set_integer(fields, "Containers", all);
	json_set_integer(fields, "ContainersRunning", running);
	json_set_integer(fields, "ContainersPaused", paused);
	json_set_integer(fields, "ContainersStopped", all - running - paused);
}

static int count_images(const cJSON *images)
{
	scoped_json cJSON *digests = cJSON_CreateObject();

	for (const cJSON *image = images->child; image; image = image->next)
		json_set_bool(digests, json_string(image, "digest", ""), true);
	return cJSON_GetArraySize(digests);
}

cJSON *host_fetch_info(struct error *error)
{
	scoped_call struct call info = {0}, version = {0};
	scoped_json cJSON *params = cJSON_Parse("{\"all\":true}");
	scoped_json cJSON *zones = zones_select(params, &(struct filter){0}, error);
	scoped_json cJSON *images = zones ? images_select(&(struct filter){0}, error) : NULL;

	if (!images || client_call(&info, "host.info", NULL, error) ||
	    client_call(&version, "version", NULL, error))
		return NULL;

	cJSON *fields = cJSON_CreateObject();

	count_zones(fields, zones);
	json_set_integer(fields, "Images", count_images(images));
	json_set_string(fields, "OSType", "linux");
	json_set_string(fields, "Architecture", "x86_64");
	phrase_copy_number(fields, "NCPU", info.result, "cpus");
	phrase_copy_number(fields, "MemTotal", info.result, "pool_bytes");
	phrase_copy_string(fields, "ServerVersion", version.result, "version");
	json_set_string(fields, "DefaultRuntime", "alcove");
	return fields;
}

static void describe_program(cJSON *fields, const char *version, int64_t api_version)
{
	json_set_string(fields, "Version", version);
	json_set(fields, "ApiVersion", phrase_format("%" PRId64, api_version));
	json_set_string(fields, "Os", "linux");
	json_set_string(fields, "Arch", "amd64");
}

/* Without an agent, only the server's fields fail. */
cJSON *host_fetch_versions(struct error *error)
{
	scoped_call struct call call = {0};
	cJSON *fields = cJSON_CreateObject();

	describe_program(json_ensure_object(fields, "Client"), ALCOVE_VERSION, API_VERSION);
	if (client_call(&call, "version", NULL, error))
		json_set(fields, "Server", value_refused(error->message));
	else
		describe_program(json_ensure_object(fields, "Server"),
				 json_string(call.result, "version", ""),
				 json_integer(call.result, "api_version", 0));
	return fields;
}
