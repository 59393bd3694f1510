/* The methods for images and volumes. */
#include <errno.h>
#include <stdlib.h>

#include "agent/api/request.h"
#include "agent/model/mounts.h"
#include "agent/zone/volumes.h"
#include "base/encoding.h"
#include "protocol/blank_disk.h"

#define SEED_BYTES 32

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

static int push_image(struct request *request, struct error *error)
{
	return request_answer(request, "images",
			      images_push(name_in(request), &request->caller, error));
}

static int inspect_image(struct request *request, struct error *error)
{
	return request_answer(request, "image",
			      images_inspect(name_in(request), &request->caller, error));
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
	return request_answer(
		request, "images",
		images_remove(name_in(request), json_is_true(request->params, "force"), error));
}

static int create_volume(struct request *request, struct error *error)
{
	char seed[HEX_TEXT_BYTES(SEED_BYTES)];
	uint8_t bytes[SEED_BYTES];

	arc4random_buf(bytes, sizeof(bytes));
	hex_encode(bytes, sizeof(bytes), seed);

	struct anonymous_name anonymous = anonymous_name(seed, 0);
	const char *name = name_in(request) ?: anonymous.text;

	json_set_string(request->result, "name", name);
	return volumes_create(name, (uint64_t)json_integer(request->params, "size_bytes", 0),
			      json_get(request->params, "labels"), error);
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

static const struct field remove_image_params[] = {
	{"name", FIELD_STRING, .is_required = true, .check = words_check_image},
	{"force", .type = FIELD_BOOL},
	{0},
};

static const struct field create_params[] = {
	{"name", FIELD_STRING, .check = words_check_name},
	{"labels", FIELD_STRING, .shape = FIELD_MAP},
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
	{"image.push", name_params, .call = push_image},
	{"image.inspect", name_params, .call = inspect_image, .recording = RECORD_NEVER},
	{"image.login", name_params, .call = log_in},
	{"image.list", no_params, .call = list_images, .recording = RECORD_NEVER},
	{"image.remove", remove_image_params, .call = remove_images},
	{"image.prune", no_params, .call = remove_images},
	{"volume.create", create_params, .call = create_volume},
	{"volume.list", no_params, .call = list_volumes, .recording = RECORD_NEVER},
	{"volume.remove", remove_params, .call = remove_volume},
	{"volume.prune", prune_params, .call = prune_volumes},
	{0},
};
