#include "agent/store.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/blank_disk.h"
#include "lib/file.h"
#include "lib/memory.h"
#include "lib/scope.h"

#define RECORD_NAME "zone.json"
#define STATUS_NAME "status.json"

static bool is_durable(const struct zone *zone)
{
	return !json_is_true(zone->config, "auto_remove");
}

static int open_folder(const char *id, struct error *error)
{
	int fd = openat(host.zones_fd, id, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return fd < 0 ? error_from_errno(error, "cannot open the folder of zone %s", id) : fd;
}

int store_open_folder(const struct zone *zone, struct error *error)
{
	return open_folder(zone->id, error);
}

cJSON *store_read(const struct zone *zone, const char *name, int version, struct error *error)
{
	scoped_memory char *path = memory_printf("%s/%s", zone->id, name);

	return json_read_versioned(host.zones_fd, path, version, error);
}

int store_write(const struct zone *zone, const char *name, cJSON *object, int version,
		struct error *error)
{
	scoped_fd int folder = store_open_folder(zone, error);

	if (folder < 0)
		return -1;
	return json_write_versioned(folder, name, object, version, is_durable(zone), error);
}

static int write_disk(const struct zone *zone, int folder, struct error *error)
{
	uint64_t bytes = (uint64_t)json_integer(zone->config, "disk_bytes", 0);
	scoped_fd int fd = openat(folder, STORE_DISK_NAME, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

	if (fd < 0)
		return error_from_errno(error, "cannot make the zone's disk");
	if (blank_disk_write(host.blanks_fd, fd, bytes, error))
		return -1;
	if (is_durable(zone) && (fsync(fd) || fsync(host.zones_fd)))
		return error_from_errno(error, "cannot write the zone's disk");
	return 0;
}

static int fill_folder(const struct zone *zone, struct error *error)
{
	scoped_fd int folder = store_open_folder(zone, error);
	scoped_json cJSON *record = cJSON_CreateObject();

	if (folder < 0 || (!config_engine(zone->config) && write_disk(zone, folder, error)))
		return -1;
	json_set_integer(record, "created_ms", zone->created_ms);
	json_set_bool(record, "one_shot", zone->is_one_shot);
	json_set(record, "config", cJSON_Duplicate(zone->config, true));
	json_set(record, "image", cJSON_Duplicate(zone->image, true));
	return json_write_versioned(folder, RECORD_NAME, record, STORE_VERSION, is_durable(zone),
				    error);
}

int store_create(const struct zone *zone, struct error *error)
{
	struct error ignored;

	if (mkdirat(host.zones_fd, zone->id, 0700))
		return error_from_errno(error,
					"cannot make the zone's folder in " HOST_STATE_FOLDER);
	if (!fill_folder(zone, error))
		return 0;
	store_sweep(zone->id, &ignored);
	return -1;
}

int store_save_status(const struct zone *zone, struct error *error)
{
	scoped_json cJSON *object = status_encode(&zone->status);

	return store_write(zone, STATUS_NAME, object, STORE_VERSION, error);
}

static int load_status(int folder, struct zone_status *status, struct error *error)
{
	scoped_json cJSON *object = json_read_versioned(folder, STATUS_NAME, STORE_VERSION, error);

	if (!object)
		return error->code == ENOENT ? 0 : -1;
	return status_decode(object, status, error) ? error_wrap(error, STATUS_NAME) : 0;
}

struct zone *store_load(const char *id, struct error *error)
{
	scoped_fd int folder = open_folder(id, error);
	scoped_json cJSON *record =
		folder < 0 ? NULL : json_read_versioned(folder, RECORD_NAME, STORE_VERSION, error);
	struct zone_status status = {.state = ZONE_CREATED};

	if (!record || load_status(folder, &status, error))
		return NULL;
	if (config_check(json_get(record, "config"), error)) {
		error_wrap(error, RECORD_NAME);
		return NULL;
	}

	struct zone *zone = zone_new(id, cJSON_DetachItemFromObjectCaseSensitive(record, "config"),
				     cJSON_DetachItemFromObjectCaseSensitive(record, "image"));

	zone->created_ms = json_integer(record, "created_ms", 0);
	zone->is_one_shot = json_is_true(record, "one_shot");
	zone->status = status;
	return zone;
}

int store_forget(const struct zone *zone, struct error *error)
{
	scoped_fd int folder = store_open_folder(zone, error);

	if (folder < 0)
		return error->code == ENOENT ? 0 : -1;
	if ((unlinkat(folder, RECORD_NAME, 0) && errno != ENOENT) ||
	    (is_durable(zone) && fsync(folder)))
		return error_from_errno(error, "cannot remove the record of zone %s", zone->name);
	return 0;
}

int store_sweep(const char *id, struct error *error)
{
	return file_remove_directory(host.zones_fd, id, error);
}
