/* The methods for volumes. */
#include "agent/request.h"
#include "agent/volumes.h"
#include "protocol/blank_disk.h"

static int create(struct request *request, struct error *error)
{
	return volumes_create(json_string(request->params, "name", ""),
			      (uint64_t)json_integer(request->params, "size_bytes", 0), error);
}

static int list(struct request *request, struct error *error)
{
	(void)error;
	json_set(request->result, "volumes", volumes_list());
	return 0;
}

static int remove_volume(struct request *request, struct error *error)
{
	return volumes_remove(json_string(request->params, "name", ""), error);
}

static int prune(struct request *request, struct error *error)
{
	return volumes_prune(json_is_true(request->params, "all"),
			     json_ensure_array(request->result, "volumes"), error);
}

static const struct field create_params[] = {
	{"name", FIELD_STRING, .is_required = true, .check = config_check_name},
	{"size_bytes", FIELD_INTEGER, .min = BLANK_DISK_MIN_BYTES, .max = BLANK_DISK_MAX_BYTES},
	{0},
};

static const struct field remove_params[] = {
	{"name", FIELD_STRING, .is_required = true, .check = config_check_name},
	{0},
};

static const struct field prune_params[] = {{"all", .type = FIELD_BOOL}, {0}};

const struct method volume_methods[] = {
	{"volume.create", create_params, .call = create},
	{"volume.list", no_params, .call = list},
	{"volume.remove", remove_params, .call = remove_volume},
	{"volume.prune", prune_params, .call = prune},
	{0},
};
