/* The methods for images and volumes. */
#include <errno.h>

#include "agent/api/request.h"
#include "agent/zone/volumes.h"
#include "protocol/blank_disk.h"

static const char *name_in(const struct request *request)
{
	return json_string(request->params, "name", NULL);
}

static int load_image(struct request *request, struct error *error)
{
	int fd = request->reader.fds[0];

	if (fd < 0)
		return error_set(error, EINVAL,
				 "send the archive's or the layout's descriptor with the request");
	return request_answer(request, "images",
			      images_load(fd, name_in(request), &request->caller, error));
}

static int pull_image(struct request *request, struct error *error)
{
	return request_answer(request, "images",
			      images_pull(name_in(request), &request->caller, error));
}

static int log_in(struct request *request, struct error *error)
{
	return request_answer(request, "registry",
			      images_log_in(name_in(request), &request->caller, error));
}

static int list_images(struct request *request, struct error *error)
{
	return request_answer(request, "images", images_list(&request->caller, error));
}

static int remove_images(struct request *request, struct error *error)
{
	return request_answer(request, "images", images_remove(name_in(request), error));
}

static int create_volume(struct request *request, struct error *error)
{
	return volumes_create(name_in(request),
			      (uint64_t)json_integer(request->params, "size_bytes", 0), error);
}

static int list_volumes(struct request *request, struct error *error)
{
	(void)error;
	return request_answer(request, "volumes", volumes_list());
}

static int remove_volume(struct request *request, struct error *error)
{
	return volumes_remove(name_in(request), error);
}

static int prune_volumes(struct request *request, struct error *error)
{
	return volumes_prune(json_is_true(request->params, "all"),
			     json_ensure_array(request->result, "volumes"), error);
}

static const struct field load_params[] = {{"name", FIELD_STRING, .check = words_check_image}, {0}};
static const struct field name_params[] = {
	{"name", FIELD_STRING, .is_required = true, .check = words_check_image}, {0}};

static const struct field create_params[] = {
	{"name", FIELD_STRING, .is_required = true, .check = words_check_name},
	{"size_bytes", FIELD_INTEGER, .min = BLANK_DISK_MIN_BYTES, .max = BLANK_DISK_MAX_BYTES},
	{0},
};

static const struct field remove_params[] = {
	{"name", FIELD_STRING, .is_required = true, .check = words_check_name},
	{0},
};

static const struct field prune_params[] = {{"all", .type = FIELD_BOOL}, {0}};

const struct method storage_methods[] = {
	{"image.load", load_params, .call = load_image},
	{"image.pull", name_params, .call = pull_image},
	{"image.login", name_params, .call = log_in},
	{"image.list", no_params, .call = list_images, .recording = RECORD_NEVER},
	{"image.remove", name_params, .call = remove_images},
	{"image.prune", no_params, .call = remove_images},
	{"volume.create", create_params, .call = create_volume},
	{"volume.list", no_params, .call = list_volumes, .recording = RECORD_NEVER},
	{"volume.remove", remove_params, .call = remove_volume},
	{"volume.prune", prune_params, .call = prune_volumes},
	{0},
};
