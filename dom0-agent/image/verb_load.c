/*
 * load: the images of an OCI layout or a docker-archive, in a folder or a tar file. The second is
 * the format of "docker save" before version 25, whose manifest.json names files, not digests.
 */
#include <string.h>

#include "base/encoding.h"
#include "base/memory.h"
#include "base/scope.h"
#include "image/bundle.h"
#include "image/import.h"
#include "image/limits.h"
#include "image/manifest.h"
#include "image/reference.h"
#include "image/verbs.h"

#define TAR_MAGIC "ustar"
#define TAR_MAGIC_OFFSET 257

static int docker_archive_find_layer(const struct bundle *bundle, const cJSON *item,
				     size_t position, struct extent *extent, struct error *error)
{
	const char *name =
		cJSON_GetStringValue(cJSON_GetArrayItem(json_get(item, "Layers"), (int)position));

	return bundle_find(bundle, name ? name : "a layer's name", extent, error);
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
	cJSON_AddItemToArray(layers,
			     manifest_make_descriptor(MEDIA_OCI_LAYER, digest.text, extent->size));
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
		if (strspn(name, HEX_DIGITS) < DIGEST_HEX_LENGTH)
			continue;

		struct digest expected = {DIGEST_PREFIX};

		memcpy(expected.text + strlen(DIGEST_PREFIX), name, DIGEST_HEX_LENGTH);
		return digest_expect(&expected, actual, error) ? error_wrap(error, "its config")
							       : 0;
	}
	return 0;
}

/* Reads an item of manifest.json. The image's digest is that of an OCI manifest made up for it. */
static int docker_archive_read(const struct bundle *bundle, const cJSON *item, struct image *image,
			       struct error *error)
{
	const char *name = json_string(item, "Config", "the config's name");
	size_t length;
	scoped_memory char *config = bundle_read(bundle, name, &length, error);

	if (!config)
		return -1;

	scoped_json cJSON *manifest = manifest_make(config, length);
	struct digest digest = digest_of(config, length);

	if (check_config(name, &digest, error) ||
	    add_layers(bundle, item, config, json_ensure_array(manifest, "layers"), error))
		return -1;

	scoped_memory char *text = cJSON_PrintUnformatted(manifest);

	return manifest_read_made(text, config, image, error);
}

struct load {
	struct bundle *bundle;
	struct import *import;
	const char *name;	  /* that the user gave, or NULL */
	const cJSON *docker_item; /* of manifest.json, while it is being read */
};

static char *blob_path(const struct descriptor *descriptor)
{
	return memory_printf("blobs/sha256/%s", digest_hex(&descriptor->digest));
}

static char *read_blob(void *context, const struct descriptor *descriptor, bool is_manifest,
		       size_t *length, struct error *error)
{
	scoped_memory char *path = blob_path(descriptor);

	(void)is_manifest;
	return bundle_read(context, path, length, error);
}

static int open_layers(void *context, const struct image *image, struct extent *extents,
		       struct error *error)
{
	const struct load *load = context;

	for (size_t i = 0; i < image->layer_count; i++) {
		scoped_memory char *path = blob_path(&image->layers[i].blob);

		if (load->docker_item ? docker_archive_find_layer(load->bundle, load->docker_item,
								  i, &extents[i], error)
				      : bundle_find(load->bundle, path, &extents[i], error))
			return error_wrap(error, "layer %zu", i + 1);
	}
	return 0;
}

static int add(struct load *load, const char *own_name, const struct image *image,
	       struct error *error)
{
	const char *first = json_string(load->import->records->child, "digest", NULL);
	struct layer_source layers = {.open = open_layers, .context = load};
	struct reference_text parsed;
	const char *name = load->name;

	if (name && first && !strcmp(first, image->digest.text))
		return 0;
	if (name && first)
		return error_set(error, EINVAL, "it holds several images, so leave out --tag");
	if (cJSON_GetArraySize(load->import->records) == MAX_MANIFESTS)
		return error_set(error, E2BIG, "it has more names than the limit of %d",
				 MAX_MANIFESTS);
	if (!name && own_name && !reference_parse_tag(own_name, &parsed, error))
		name = parsed.text;
	return import_add(load->import, name, image, &layers, error);
}

static const char *name_of(const cJSON *descriptor)
{
	const cJSON *annotations = json_get(descriptor, "annotations");

	return json_string(annotations, "io.containerd.image.name",
			   json_string(annotations, "org.opencontainers.image.ref.name", NULL));
}

/* Descriptors that share a name are one image's platforms. So are nameless ones with a platform. */
static cJSON *group_by_image(const cJSON *descriptors)
{
	cJSON *groups = cJSON_CreateObject();

	for (const cJSON *item = descriptors->child; item; item = item->next) {
		const char *key = name_of(item);

		if (!key)
			key = json_get(item, "platform") ? "" : json_string(item, "digest", "");
		cJSON_AddItemToArray(json_ensure_array(groups, key), cJSON_Duplicate(item, true));
	}
	return groups;
}

static int load_layout(struct load *load, const cJSON *descriptors, struct error *error)
{
	struct document_source source = {read_blob, load->bundle};
	struct error passed_over = {0};

	if (manifest_check_count(descriptors, MAX_MANIFESTS, "manifests", error))
		return -1;

	scoped_json cJSON *groups = group_by_image(descriptors);

	for (const cJSON *group = groups->child; group; group = group->next) {
		scoped_image struct image image = {0};
		const char *name = name_of(group->child);

		if (!manifest_select_among(&source, group, &image, error) &&
		    !add(load, name, &image, error))
			continue;
		/* What has no name and is no image for zones is a signature or the like. */
		if (name || error->code != ENOEXEC)
			return name ? error_wrap(error, "%.80s", name) : -1;
		passed_over = passed_over.code ? passed_over : *error;
	}
	*error = passed_over;
	return load->import->records->child ? 0 : -1;
}

static int load_docker_item(struct load *load, const cJSON *item, struct error *error)
{
	scoped_image struct image image = {0};
	const cJSON *tag = json_first(item, "RepoTags");

	load->docker_item = item;
	if (docker_archive_read(load->bundle, item, &image, error))
		return -1;
	do {
		if (add(load, cJSON_GetStringValue(tag), &image, error))
			return -1;
	} while (tag && (tag = tag->next));
	return 0;
}

static cJSON *read_json(const struct bundle *bundle, const char *name, struct error *error)
{
	size_t length;
	scoped_memory char *text = bundle_read(bundle, name, &length, error);
	cJSON *value = text ? json_parse(text, error) : NULL;

	if (text && !value)
		error_wrap(error, "%s", name);
	return value;
}

static int load_docker_archive(struct load *load, struct error *error)
{
	scoped_json cJSON *items = read_json(load->bundle, "manifest.json", error);

	if (!items && error->code != ENOENT)
		return -1;
	if (!items || !cJSON_IsArray(items) || !items->child)
		return error_set(error, EINVAL,
				 "no index.json or manifest.json in it lists an image; give the "
				 "whole output of 'docker save', or an OCI layout");
	if (manifest_check_count(items, MAX_MANIFESTS, "manifests", error))
		return -1;
	for (const cJSON *item = items->child; item; item = item->next)
		if (load_docker_item(load, item, error))
			return -1;
	return 0;
}

static int load_bundle(struct load *load, struct error *error)
{
	scoped_json cJSON *index = read_json(load->bundle, "index.json", error);

	if (!index && error->code != ENOENT)
		return -1;
	if (json_first(index, "manifests"))
		return load_layout(load, json_get(index, "manifests"), error);
	return load_docker_archive(load, error);
}

cJSON *verb_load(const struct arguments *arguments, struct error *error)
{
	struct reference_text name;

	if (arguments->name && reference_parse_tag(arguments->name, &name, error))
		return NULL;

	scoped_import struct import import = import_begin(&arguments->store);
	scoped_bundle struct bundle bundle;
	struct load load = {&bundle, &import, arguments->name ? name.text : NULL, NULL};

	if (bundle_open(&bundle, &arguments->store, arguments->fd, error) ||
	    load_bundle(&load, error)) {
		error_wrap(error, "cannot load the image");
		return NULL;
	}
	return import_commit(&import, error);
}
