#include "image/manifest.h"

#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/scope.h"
#include "image/limits.h"

#define ZONE_PLATFORM "linux/amd64"

/* The functions that take a search return 1 once they have found the image, 0 if not, or -1. */
struct search {
	const struct document_source *source;
	struct image *image;
	int depth;
	int manifests_read;
	char platforms[512]; /* those passed over, each after ", " */
};

static int search_document(struct search *search, const char *text, const struct digest *digest,
			   struct error *error);

int manifest_check_count(const cJSON *array, int limit, const char *things, struct error *error)
{
	int count = cJSON_GetArraySize(array);

	if (count > limit)
		return error_set(error, E2BIG, "it has %d %s; the limit is %d", count, things,
				 limit);
	return 0;
}

static int parse_descriptor(const cJSON *object, uint64_t max_bytes, struct descriptor *descriptor,
			    struct error *error)
{
	int64_t size = json_integer(object, "size", -1);

	if (digest_parse(json_string(object, "digest", ""), &descriptor->digest, error))
		return -1;
	if (size < 0)
		return error_set(error, EINVAL, "%s has no valid size", descriptor->digest.text);
	if ((uint64_t)size > max_bytes)
		return error_set(error, EFBIG, "%s is larger than the limit of %s",
				 descriptor->digest.text, units_format_size(max_bytes).text);
	descriptor->size = (uint64_t)size;
	return 0;
}

static int check_document(const char *text, size_t length, const struct descriptor *descriptor,
			  struct error *error)
{
	struct digest actual = digest_of(text, length);

	if (digest_expect(&descriptor->digest, &actual, error))
		return -1;
	if (length != descriptor->size || length != strlen(text))
		return error_set(error, EBADMSG, "it is not %llu bytes of text, as was declared",
				 (unsigned long long)descriptor->size);
	return 0;
}

static char *fetch(const struct search *search, const cJSON *object, bool is_manifest,
		   struct descriptor *descriptor, struct error *error)
{
	const struct document_source *source = search->source;
	size_t length;

	if (parse_descriptor(object, MAX_DOCUMENT_BYTES, descriptor, error))
		return NULL;

	char *text = source->fetch(source->context, descriptor, is_manifest, &length, error);

	if (text && !check_document(text, length, descriptor, error))
		return text;
	error_wrap(error, "%s %.19s", is_manifest ? "manifest" : "config", descriptor->digest.text);
	free(text);
	return NULL;
}

/* The object is a descriptor's platform or a config. Attestations are "unknown/unknown". */
static bool accept_platform(struct search *search, const cJSON *object)
{
	scoped_memory char *name =
		memory_printf(", %.20s/%.20s", json_string(object, "os", "linux"),
			      json_string(object, "architecture", "amd64"));
	size_t used = strlen(search->platforms);

	if (!strcmp(name, ", " ZONE_PLATFORM))
		return true;
	if (strcmp(name, ", unknown/unknown") && !strstr(search->platforms, name))
		(void)snprintf(search->platforms + used, sizeof(search->platforms) - used, "%s",
			       name);
	return false;
}

static int parse_layer(const cJSON *object, const cJSON *diff_id, struct layer *layer,
		       struct error *error)
{
	const char *type = json_string(object, "mediaType", MEDIA_OCI_LAYER);

	if (!strstr(type, ".tar") || strstr(type, "encrypted"))
		return error_set(error, ENOTSUP, "the type '%.80s' is not supported", type);
	if (parse_descriptor(object, MAX_IMAGE_BYTES, &layer->blob, error))
		return -1;
	return digest_parse(cJSON_IsString(diff_id) ? diff_id->valuestring : "", &layer->diff_id,
			    error);
}

static int parse_layers(const cJSON *manifest, const cJSON *config, struct image *image,
			struct error *error)
{
	const cJSON *diff_ids = json_get(json_get(config, "rootfs"), "diff_ids");
	const cJSON *layers = json_get(manifest, "layers");
	int count = cJSON_GetArraySize(layers);
	uint64_t total_bytes = 0;

	if (manifest_check_count(layers, MAX_LAYERS, "layers", error))
		return -1;
	if (count != cJSON_GetArraySize(diff_ids))
		return error_set(error, EINVAL, "its manifest lists %d layers, but its config %d",
				 count, cJSON_GetArraySize(diff_ids));
	image->layer_count = (size_t)count;
	image->layers = memory_zeroed((image->layer_count + 1) * sizeof(*image->layers));
	for (int i = 0; i < count; i++) {
		if (parse_layer(cJSON_GetArrayItem(layers, i), cJSON_GetArrayItem(diff_ids, i),
				&image->layers[i], error))
			return error_wrap(error, "layer %d", i + 1);
		total_bytes += image->layers[i].blob.size;
	}
	if (total_bytes > MAX_IMAGE_BYTES)
		return error_set(error, EFBIG, "its layers are larger than the limit of %s",
				 units_format_size(MAX_IMAGE_BYTES).text);
	return 0;
}

static int search_manifest(struct search *search, const cJSON *manifest, struct error *error)
{
	const cJSON *descriptor = json_get(manifest, "config");
	const char *type = json_string(descriptor, "mediaType", MEDIA_OCI_CONFIG);
	struct image *image = search->image;

	if (strcmp(type, MEDIA_OCI_CONFIG) && strcmp(type, MEDIA_DOCKER_CONFIG))
		return 0;
	free(image->config_text);
	image->config_text = fetch(search, descriptor, false, &image->config, error);
	if (!image->config_text)
		return -1;

	scoped_json cJSON *config = json_parse(image->config_text, error);
	const char *created = json_string(config, "created", NULL);

	if (!config)
		return error_wrap(error, "its config");
	if (!accept_platform(search, config))
		return 0;
	image->created = created ? memory_printf("%.40s", created) : NULL;
	return parse_layers(manifest, config, image, error) ? -1 : 1;
}

static int search_descriptor(struct search *search, const cJSON *object, struct error *error)
{
	const char *type = json_string(object, "mediaType", MEDIA_OCI_MANIFEST);
	struct descriptor descriptor;

	if (strcmp(type, MEDIA_OCI_MANIFEST) && strcmp(type, MEDIA_DOCKER_MANIFEST) &&
	    strcmp(type, MEDIA_OCI_INDEX) && strcmp(type, MEDIA_DOCKER_INDEX))
		return 0;
	if (!accept_platform(search, json_get(object, "platform")))
		return 0;
	if (++search->manifests_read > MAX_MANIFESTS)
		return error_set(error, E2BIG, "it has more manifests than the limit of %d",
				 MAX_MANIFESTS);

	scoped_memory char *text = fetch(search, object, true, &descriptor, error);

	return text ? search_document(search, text, &descriptor.digest, error) : -1;
}

static bool needs_newer_cpu(const cJSON *descriptor)
{
	const char *variant = json_string(json_get(descriptor, "platform"), "variant", "");

	return *variant && strcmp(variant, "v1");
}

static int search_index(struct search *search, const cJSON *descriptors, struct error *error)
{
	int result = 0;

	if (manifest_check_count(descriptors, MAX_MANIFESTS, "manifests", error))
		return -1;
	if (++search->depth > MAX_INDEX_DEPTH)
		return error_set(error, ELOOP, "its indexes nest deeper than the limit of %d",
				 MAX_INDEX_DEPTH);
	for (int is_last_resort = 0; is_last_resort <= 1; is_last_resort++)
		for (const cJSON *item = descriptors->child; item && !result; item = item->next)
			if (needs_newer_cpu(item) == is_last_resort)
				result = search_descriptor(search, item, error);
	search->depth--;
	return result;
}

static int search_document(struct search *search, const char *text, const struct digest *digest,
			   struct error *error)
{
	scoped_json cJSON *document = json_parse(text, error);
	const cJSON *descriptors = json_get(document, "manifests");
	int result;

	if (!document)
		return error_wrap(error, "manifest %.19s", digest->text);
	if (json_integer(document, "schemaVersion", 0) != 2)
		return error_set(
			error, ENOTSUP,
			"its manifest is not of schema 2; save or push it with a newer tool");
	if (descriptors) {
		result = search_index(search, descriptors, error);
	} else {
		search->image->digest = *digest;
		result = search_manifest(search, document, error);
	}
	search->image->source = *digest;
	return result;
}

static int conclude(const struct search *search, int result, struct error *error)
{
	if (result)
		return result < 0 ? -1 : 0;
	if (!*search->platforms)
		return error_set(error, ENOEXEC, "it holds no container image");
	return error_set(error, ENOEXEC, "it is only for %s, and zones run " ZONE_PLATFORM,
			 search->platforms + strlen(", "));
}

int manifest_select(const struct document_source *source, const char *text, size_t length,
		    struct image *image, struct error *error)
{
	struct search search = {.source = source, .image = image};
	struct digest digest = digest_of(text, length);

	return conclude(&search, search_document(&search, text, &digest, error), error);
}

int manifest_select_among(const struct document_source *source, const cJSON *descriptors,
			  struct image *image, struct error *error)
{
	struct search search = {.source = source, .image = image};

	return conclude(&search, search_index(&search, descriptors, error), error);
}

cJSON *manifest_make_descriptor(const char *type, const char *digest, uint64_t size)
{
	cJSON *descriptor = cJSON_CreateObject();

	json_set_string(descriptor, "mediaType", type);
	json_set_string(descriptor, "digest", digest);
	json_set_integer(descriptor, "size", (int64_t)size);
	return descriptor;
}

cJSON *manifest_make(const char *config, size_t length)
{
	cJSON *manifest = cJSON_CreateObject();

	json_set_integer(manifest, "schemaVersion", 2);
	json_set_string(manifest, "mediaType", MEDIA_OCI_MANIFEST);
	json_set(
		manifest, "config",
		manifest_make_descriptor(MEDIA_OCI_CONFIG, digest_of(config, length).text, length));
	json_ensure_array(manifest, "layers");
	return manifest;
}

static char *copy_config(void *text, const struct descriptor *descriptor, bool is_manifest,
			 size_t *length, struct error *error)
{
	(void)descriptor, (void)is_manifest, (void)error;
	*length = strlen(text);
	return memory_printf("%s", (const char *)text);
}

int manifest_read_made(const char *manifest, const char *config, struct image *image,
		       struct error *error)
{
	return manifest_select(&(struct document_source){copy_config, (void *)config}, manifest,
			       strlen(manifest), image, error);
}

void image_release(struct image *image)
{
	free(image->config_text);
	free(image->created);
	free(image->layers);
	*image = (struct image){0};
}
