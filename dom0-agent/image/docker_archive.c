#include "image/docker_archive.h"

#include <string.h>

#include "base/memory.h"
#include "base/scope.h"
#include "image/limits.h"

#define TAR_MAGIC "ustar"
#define TAR_MAGIC_OFFSET 257

int docker_archive_find_layer(const struct bundle *bundle, const cJSON *item, size_t position,
			      struct extent *extent, struct error *error)
{
	const char *name =
		cJSON_GetStringValue(cJSON_GetArrayItem(json_get(item, "Layers"), (int)position));

	return bundle_find(bundle, name ? name : "a layer's name", extent, error);
}

static cJSON *make_descriptor(const char *type, const char *digest, uint64_t size)
{
	cJSON *descriptor = cJSON_CreateObject();

	json_set_string(descriptor, "mediaType", type);
	json_set_string(descriptor, "digest", digest);
	json_set_integer(descriptor, "size", (int64_t)size);
	return descriptor;
}

static bool is_plain_tar(const struct extent *extent)
{
	char magic[sizeof(TAR_MAGIC)] = "";

	return pread(extent->fd, magic, strlen(TAR_MAGIC), extent->offset + TAR_MAGIC_OFFSET) > 0 &&
	       !strcmp(magic, TAR_MAGIC);
}

/* A plain layer's digest is its diff ID, which saves reading it twice. */
static int add_layer(const struct extent *extent, const char *diff_id, cJSON *layers,
		     struct error *error)
{
	scoped_hasher struct hasher hasher = {0};
	struct digest digest;

	if (diff_id && is_plain_tar(extent)) {
		if (digest_parse(diff_id, &digest, error))
			return -1;
	} else {
		hasher_start(&hasher);
		if (extent_hash(extent, &hasher, -1, error))
			return -1;
		digest = hasher_finish(&hasher);
	}
	cJSON_AddItemToArray(layers, make_descriptor(MEDIA_OCI_LAYER, digest.text, extent->size));
	return 0;
}

static int add_layers(const struct bundle *bundle, const cJSON *item, const char *config_text,
		      cJSON *layers, struct error *error)
{
	scoped_json cJSON *config = json_parse(config_text, error);
	const cJSON *diff_ids = json_get(json_get(config, "rootfs"), "diff_ids");
	const cJSON *names = json_get(item, "Layers");

	if (!config)
		return error_wrap(error, "its config");
	if (manifest_check_count(names, MAX_LAYERS, "layers", error))
		return -1;
	for (int i = 0; i < cJSON_GetArraySize(names); i++) {
		const char *diff_id = cJSON_GetStringValue(cJSON_GetArrayItem(diff_ids, i));
		struct extent extent;

		if (docker_archive_find_layer(bundle, item, (size_t)i, &extent, error))
			return -1;

		int result = add_layer(&extent, diff_id, layers, error);

		close(extent.fd);
		if (result)
			return error_wrap(error, "layer %d", i + 1);
	}
	return 0;
}

/* The config's file is named after its digest, with whatever around it the tool liked. */
static int check_config(const char *name, const struct digest *actual, struct error *error)
{
	for (; *name; name++) {
		if (strspn(name, DIGEST_HEX_DIGITS) < DIGEST_HEX_LENGTH)
			continue;

		struct digest expected = {DIGEST_PREFIX};

		memcpy(expected.text + strlen(DIGEST_PREFIX), name, DIGEST_HEX_LENGTH);
		return digest_expect(&expected, actual, error) ? error_wrap(error, "its config")
							       : 0;
	}
	return 0;
}

static char *copy_config(void *text, const struct descriptor *descriptor, bool is_manifest,
			 size_t *length, struct error *error)
{
	(void)descriptor, (void)is_manifest, (void)error;
	*length = strlen(text);
	return memory_printf("%s", (const char *)text);
}

int docker_archive_read(const struct bundle *bundle, const cJSON *item, struct image *image,
			struct error *error)
{
	const char *name = json_string(item, "Config", "the config's name");
	size_t length;
	scoped_memory char *config = bundle_read(bundle, name, &length, error);

	if (!config)
		return -1;

	scoped_json cJSON *manifest = cJSON_CreateObject();
	struct digest digest = digest_of(config, length);

	json_set_integer(manifest, "schemaVersion", 2);
	json_set_string(manifest, "mediaType", MEDIA_OCI_MANIFEST);
	json_set(manifest, "config", make_descriptor(MEDIA_OCI_CONFIG, digest.text, length));
	if (check_config(name, &digest, error) ||
	    add_layers(bundle, item, config, json_ensure_array(manifest, "layers"), error))
		return -1;

	scoped_memory char *text = cJSON_PrintUnformatted(manifest);

	return manifest_select(&(struct document_source){copy_config, config}, text, strlen(text),
			       image, error);
}
