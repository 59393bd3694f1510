#include "cli/views/images.h"

#include <string.h>

#include "base/memory.h"
#include "base/scope.h"
#include "base/timestamp.h"
#include "cli/client.h"
#include "cli/views/phrases.h"

#define NONE "<none>"
#define SHORT_STEP_CHARACTERS 45

cJSON *image_fetch(const char *name, struct error *error)
{
	scoped_json cJSON *params = cJSON_CreateObject();
	scoped_call struct call call = {0};

	json_set_string(params, "name", name);
	return client_call(&call, "image.inspect", params, error)
		       ? NULL
		       : cJSON_DetachItemFromObject(call.result, "image");
}

cJSON *image_id(const cJSON *image, bool is_whole)
{
	const char *digest = json_string(image, "digest", ""), *colon = strchr(digest, ':');

	return is_whole || !colon ? cJSON_CreateString(digest)
				  : phrase_format("%.*s", SHORT_ID_LENGTH, colon + 1);
}

/* The length of NAME in NAME[:TAG][@DIGEST], where the registry's port has a colon too. */
static int measure_repository(const char *name)
{
	const char *last = strrchr(name, '/') ?: name;

	return (int)(last - name + strcspn(last, ":@"));
}

static void add_times(cJSON *row, int64_t created_ms)
{
	json_set_string(row, "CreatedAt", phrase_date(created_ms).text);
	json_set(row, "CreatedSince",
		 created_ms ? phrase_format("%s ago", phrase_age(created_ms).text)
			    : cJSON_CreateString("N/A"));
}

static cJSON *make_row(const cJSON *image, bool is_whole)
{
	const char *name = json_string(image, "name", NONE),
		   *rest = name + measure_repository(name);
	struct phrase size = phrase_size(json_number(image, "size_bytes", 0), 3);
	cJSON *row = cJSON_CreateObject();

	json_set_string(row, "Containers", "N/A");
	add_times(row, phrase_time_ms(image, "created"));
	phrase_copy_string(row, "Digest", image, "digest");
	json_set(row, "ID", image_id(image, is_whole));
	json_set(row, "Repository", phrase_format("%.*s", measure_repository(name), name));
	json_set_string(row, "SharedSize", "N/A");
	json_set_string(row, "Size", size.text);
	json_set(row, "Tag",
		 *rest == ':' ? phrase_format("%.*s", (int)strcspn(rest + 1, "@"), rest + 1)
			      : cJSON_CreateString(NONE));
	json_set_string(row, "UniqueSize", "N/A");
	json_set_string(row, "VirtualSize", size.text);
	return row;
}

static const struct heading headings[] = {
	{"Containers", "CONTAINERS"},
	{"CreatedAt", "CREATED AT"},
	{"CreatedSince", "CREATED"},
	{"Digest", "DIGEST"},
	{"ID", "IMAGE ID"},
	{"Repository", "REPOSITORY"},
	{"SharedSize", "SHARED SIZE"},
	{"Size", "SIZE"},
	{"Tag", "TAG"},
	{"UniqueSize", "UNIQUE SIZE"},
	{"VirtualSize", "SIZE"},
	{0},
};

const struct listing image_listing = {
	headings, "{{.Repository}}\t{{.Tag}}\t{{.ID}}\t{{.CreatedSince}}\t{{.Size}}", make_row};

static char *resolve_time(const char *name, struct error *error)
{
	scoped_json cJSON *image = image_fetch(name, error);

	return image ? memory_printf("%s", timestamp_format(phrase_time_ms(image, "created")).text)
		     : NULL;
}

const struct filter_key image_filter_keys[] = {
	{"before", FILTER_BEFORE, .resolve = resolve_time},
	{"dangling", .kind = FILTER_BOOL},
	{"label", .kind = FILTER_LABEL},
	{"reference", .kind = FILTER_GLOB},
	{"since", FILTER_AFTER, .resolve = resolve_time},
	{"until", .kind = FILTER_BEFORE},
	{0},
};

int images_add_name(struct filter *filter, const char *name, struct error *error)
{
	/* The store has each name in its shortest spelling. */
	for (const char *const *start = (const char *[]){"docker.io/", "library/", NULL}; *start;
	     start++)
		name += strncmp(name, *start, strlen(*start)) ? 0 : strlen(*start);

	scoped_memory char *text = memory_printf("reference=%s", name);

	return filter_add(filter, image_filter_keys, text, error);
}

static cJSON *make_facts(const cJSON *image)
{
	const char *name = json_string(image, "name", NULL);
	cJSON *facts = cJSON_CreateObject(), *references = json_ensure_array(facts, "reference");

	json_set_integer(facts, "created_ms", phrase_time_ms(image, "created"));
	json_set_string(facts, "dangling", name ? "false" : "true");
	json_set(facts, "labels", value_map(json_get(image, "labels")));
	if (name) {
		json_append_string(references, name);
		cJSON_AddItemToArray(references,
				     phrase_format("%.*s", measure_repository(name), name));
	}
	return facts;
}

/* The list has none, since each image's are in a file of their own. */
static int add_labels(cJSON *images, struct error *error)
{
	for (cJSON *each = images->child; each; each = each->next) {
		scoped_json cJSON *image = image_fetch(json_string(each, "digest", ""), error);

		if (!image)
			return -1;
		json_set(each, "labels",
			 value_map(json_get(json_get(json_get(image, "document"), "config"),
					    "Labels")));
	}
	return 0;
}

cJSON *images_select(const struct filter *filter, struct error *error)
{
	scoped_call struct call call = {0};

	if (client_call(&call, "image.list", NULL, error))
		return NULL;

	cJSON *images = json_ensure_array(call.result, "images");

	if ((filter_has(filter, "label") || filter_has(filter, "label!")) &&
	    add_labels(images, error))
		return NULL;
	filter_apply(filter, images, make_facts);
	return cJSON_DetachItemViaPointer(call.result, images);
}

cJSON *image_settings(const cJSON *settings)
{
	static const char *const texts[] = {"User", "WorkingDir", "StopSignal", NULL};
	static const char *const lists[] = {"Env", "Cmd", "Entrypoint", "OnBuild", "Shell", NULL};
	static const char *const maps[] = {"ExposedPorts", "Volumes", "Labels", NULL};
	const cJSON *check = json_get(settings, "Healthcheck");
	cJSON *fields = cJSON_CreateObject();

	for (const char *const *key = texts; *key; key++)
		phrase_copy_string(fields, *key, settings, *key);
	for (const char *const *key = lists; *key; key++)
		json_set(fields, *key, value_list_or_nil(json_get(settings, *key)));
	for (const char *const *key = maps; *key; key++)
		json_set(fields, *key, value_map(json_get(settings, *key)));
	json_set(fields, "Healthcheck", cJSON_Duplicate(check, true) ?: cJSON_CreateNull());
	return fields;
}

cJSON *image_document(const cJSON *image)
{
	const cJSON *document = json_get(image, "document");
	cJSON *fields = cJSON_CreateObject();

	json_set(fields, "Id", image_id(image, true));

	cJSON *tags = json_ensure_array(fields, "RepoTags"),
	      *digests = json_ensure_array(fields, "RepoDigests");

	for (const cJSON *name = json_first(image, "names"); cJSON_IsString(name);
	     name = name->next)
		json_append_string(strchr(name->valuestring, '@') ? digests : tags,
				   name->valuestring);
	json_set_string(fields, "Parent", "");
	phrase_copy_string(fields, "Comment", document, "comment");
	phrase_copy_string(fields, "Created", document, "created");
	phrase_copy_string(fields, "Author", document, "author");
	json_set(fields, "Config", image_settings(json_get(document, "config")));
	phrase_copy_string(fields, "Architecture", document, "architecture");
	phrase_copy_string(fields, "Variant", document, "variant");
	phrase_copy_string(fields, "Os", document, "os");
	phrase_copy_number(fields, "Size", image, "size_bytes");
	phrase_copy_number(fields, "VirtualSize", image, "size_bytes");

	cJSON *root = json_ensure_object(fields, "RootFS");

	json_set_string(root, "Type", "layers");
	json_set(root, "Layers",
		 value_list_or_nil(json_get(json_get(document, "rootfs"), "diff_ids")));
	return fields;
}

/* Newest first. Only a layer that the store still has as it came has a size. */
cJSON *image_history(const cJSON *image)
{
	const cJSON *bytes = json_first(image, "layer_bytes");
	cJSON *steps = cJSON_CreateArray();

	for (const cJSON *each = json_first(json_get(image, "document"), "history"); each;
	     each = each->next) {
		cJSON *step = cJSON_CreateObject();
		bool is_empty = json_is_true(each, "empty_layer");

		phrase_copy_string(step, "created", each, "created");
		phrase_copy_string(step, "created_by", each, "created_by");
		phrase_copy_string(step, "comment", each, "comment");
		json_set(step, "size_bytes", is_empty ? cJSON_CreateNumber(0) : cJSON_Duplicate(bytes, false) ?: cJSON_CreateNull());
		bytes = bytes && !is_empty ? bytes->next : bytes;
		if (!each->next)
			phrase_copy_string(step, "digest", image, "digest");
		cJSON_InsertItemInArray(steps, 0, step);
	}
	return steps;
}

static cJSON *make_step_row(const cJSON *step, bool is_whole)
{
	double bytes = json_number(step, "size_bytes", -1);
	int64_t created_ms = phrase_time_ms(step, "created");
	char *command = memory_printf("%s", json_string(step, "created_by", ""));
	cJSON *row = cJSON_CreateObject();

	for (char *at = command; (at = strpbrk(at, "\t\n"));)
		*at = ' ';
	phrase_copy_string(row, "Comment", step, "comment");
	add_times(row, created_ms);
	json_set(row, "CreatedAt", phrase_format("%.19sZ", timestamp_format(created_ms).text));
	json_set(row, "CreatedBy",
		 phrase_shorten(command, is_whole ? SIZE_MAX : SHORT_STEP_CHARACTERS));
	json_set(row, "ID",
		 json_get(step, "digest") ? image_id(step, is_whole)
					  : cJSON_CreateString("<missing>"));
	json_set_string(row, "Size", bytes < 0 ? "N/A" : phrase_size(bytes, 3).text);
	return row;
}

static const struct heading step_headings[] = {
	{"Comment", "COMMENT"},
	{"CreatedAt", "CREATED AT"},
	{"CreatedBy", "CREATED BY"},
	{"CreatedSince", "CREATED"},
	{"ID", "IMAGE"},
	{"Size", "SIZE"},
	{0},
};

const struct listing history_listing = {
	step_headings, "{{.ID}}\t{{.CreatedSince}}\t{{.CreatedBy}}\t{{.Size}}\t{{.Comment}}",
	make_step_row};
