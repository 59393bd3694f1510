/* The methods for images, each a run of alcove-image. */
#include <errno.h>

#include "agent/image_tool.h"
#include "agent/images.h"
#include "agent/request.h"

/* The verb, then the name in the params if there is one. */
static cJSON *make_words(const char *verb, const struct request *request)
{
	const char *name = json_string(request->params, "name", NULL);

	return cJSON_CreateStringArray((const char *[]){verb, name}, name ? 2 : 1);
}

static int answer(struct request *request, cJSON *output)
{
	if (output)
		json_set(request->result, "images", output);
	return output ? 0 : -1;
}

static int load(struct request *request, struct error *error)
{
	scoped_json cJSON *words =
		cJSON_CreateStringArray((const char *[]){"load", "--fd", IMAGE_TOOL_INPUT}, 3);
	const char *name = json_string(request->params, "name", NULL);
	int input_fd = request->reader.fds[0];

	if (input_fd < 0)
		return error_set(error, EINVAL,
				 "send the archive's or the layout's descriptor with the request");
	if (name) {
		json_append_string(words, "-t");
		json_append_string(words, name);
	}
	return answer(request, image_tool_run(words, input_fd, request->reader.socket, error));
}

static int pull(struct request *request, struct error *error)
{
	const char *name = json_string(request->params, "name", "");

	if (answer(request, image_tool_ask_registry("pull", name, request, error)))
		return error_wrap(error, "cannot pull '%s'", name);
	return 0;
}

static int login(struct request *request, struct error *error)
{
	const char *name = json_string(request->params, "name", "");
	cJSON *registry = image_tool_ask_registry("login", name, request, error);

	if (!registry)
		return error_wrap(error, "cannot log in to %s", name);
	json_set(request->result, "registry", registry);
	return 0;
}

static int list(struct request *request, struct error *error)
{
	scoped_json cJSON *words = make_words("ls", request);

	return answer(request, image_tool_run(words, -1, request->reader.socket, error));
}

static int remove_image(struct request *request, struct error *error)
{
	scoped_json cJSON *words = make_words("rm", request);

	return answer(request, images_remove(words, error));
}

static int prune(struct request *request, struct error *error)
{
	scoped_json cJSON *words = make_words("prune", request);

	return answer(request, images_remove(words, error));
}

static const struct field load_params[] = {{"name", FIELD_STRING, .check = config_check_image},
					   {0}};
static const struct field name_params[] = {
	{"name", FIELD_STRING, .is_required = true, .check = config_check_image}, {0}};

const struct method image_methods[] = {
	{"image.load", load_params, .call = load},
	{"image.pull", name_params, .call = pull},
	{"image.login", name_params, .call = login},
	{"image.list", no_params, .call = list},
	{"image.remove", name_params, .call = remove_image},
	{"image.prune", no_params, .call = prune},
	{0},
};
