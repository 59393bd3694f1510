/* The methods that make an image, name one, or hand one over. */
#include <errno.h>

#include "agent/api/request.h"
#include "agent/lifecycle/commit.h"

static int commit(struct request *request, struct zone *zone, struct error *error)
{
	struct commit commit = {0};

	request_decode(request, &commit);
	return request_answer(
		request, "images",
		commit_zone(zone, &commit, &request->caller, request->command_seq, error));
}

static int tag(struct request *request, struct error *error)
{
	return request_answer(request, "images",
			      images_tag(json_string(request->params, "source", ""),
					 json_string(request->params, "name", ""), error));
}

static int save(struct request *request, struct error *error)
{
	const cJSON *names = json_get(request->params, "names");
	int fd = request->reader.fds[0];

	if (fd < 0)
		return error_set(error, EINVAL,
				 "send a descriptor for the archive with the request");
	if (!names->child)
		return error_set(error, EINVAL, "name at least one image");
	return request_answer(request, "images", images_save(fd, names, &request->caller, error));
}

static const struct field commit_params[] = {
	ZONE_PARAM,
	{"name", INTO(struct commit, name), .check = words_check_image},
	{"author", INTO(struct commit, author)},
	{"message", INTO(struct commit, message)},
	{"changes", INTO_LIST(struct commit, changes)},
	{"pause", INTO(struct commit, pauses), .default_number = true},
	{0},
};

static const struct field tag_params[] = {
	{"source", FIELD_STRING, .is_required = true, .check = words_check_image},
	{"name", FIELD_STRING, .is_required = true, .check = words_check_image},
	{0},
};

static const struct field save_params[] = {
	{"names", FIELD_STRING, FIELD_LIST, .is_required = true, .check = words_check_image},
	{0},
};

const struct method export_methods[] = {
	{"commit", commit_params, .call_on = commit},
	{"image.tag", tag_params, .call = tag},
	{"image.save", save_params, .call = save},
	{0},
};
