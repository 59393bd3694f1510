/*
 * commit: an image of the store, and on top of it the layer that a zone sends. Both are flattened
 * as any image's layers are, and neither is kept, so nothing as the zone wrote it is ever passed
 * on.
 */
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "image/catalog.h"
#include "image/export/capture.h"
#include "image/export/parts.h"
#include "image/import.h"
#include "image/limits.h"
#include "image/reference.h"
#include "image/verbs.h"

static cJSON *read_details(int fd, struct error *error)
{
	size_t length;
	scoped_memory char *text = file_read_fd(fd, MAX_DOCUMENT_BYTES, &length, error);
	cJSON *details = text ? json_parse(text, error) : NULL;

	if (!details)
		error_wrap(error, "the new image's details");
	return details;
}

static int open_base(const struct arguments *arguments, struct parts *parts, struct error *error)
{
	scoped_catalog struct catalog catalog;
	bool is_by_name;

	if (catalog_open(&catalog, &arguments->store, error))
		return -1;

	const cJSON *record = catalog_find(&catalog, arguments->operands[0], &is_by_name, error);

	return record ? parts_open(parts, &arguments->store, record, error) : -1;
}

static void copy_member(cJSON *to, const cJSON *from, const char *key)
{
	cJSON_DeleteItemFromObjectCaseSensitive(to, key);
	if (json_get(from, key))
		json_set(to, key, cJSON_Duplicate(json_get(from, key), true));
}

static void add_step(struct parts *parts, const struct part *changes, const cJSON *details)
{
	static const char *const in_history[] = {"created", "created_by", "author", "comment",
						 NULL};
	/* The last four are Docker's notes on how it made the base, and the details have none. */
	static const char *const in_config[] = {"created",	  "author",    "config",
						"comment",	  "container", "container_config",
						"docker_version", "parent",    NULL};
	cJSON *step = cJSON_CreateObject();

	for (const char *const *key = in_history; *key; key++)
		copy_member(step, details, *key);
	for (const char *const *key = in_config; *key; key++)
		copy_member(parts->config, details, *key);
	parts_add(parts, changes, step);
}

static int open_layers(void *context, const struct image *image, struct extent *extents,
		       struct error *error)
{
	const struct parts *parts = context;

	for (size_t i = 0; i < image->layer_count; i++) {
		extents[i] = parts->each[i].extent;
		extents[i].fd = dup(extents[i].fd);
		if (extents[i].fd < 0)
			return error_from_errno(error, "cannot open layer %zu", i + 1);
	}
	return 0;
}

/* The zone's layer comes first, since its workload may be frozen meanwhile. */
static int gather(const struct arguments *arguments, struct parts *parts, struct error *error)
{
	scoped_json cJSON *details = read_details(arguments->details_fd, error);
	struct part changes = {.media_type = MEDIA_OCI_LAYER};

	if (!details || open_base(arguments, parts, error) ||
	    capture_layer(&arguments->store, RECEIVE_JOB, arguments->fd, &changes.layer,
			  &changes.extent, error))
		return -1;
	if (parts_squash(parts, error)) {
		close(changes.extent.fd);
		return error_wrap(error, "the zone's image");
	}
	add_step(parts, &changes, details);
	return 0;
}

cJSON *verb_commit(const struct arguments *arguments, struct error *error)
{
	scoped_parts struct parts parts = {0};
	struct reference_text name;

	if ((arguments->name && reference_parse_tag(arguments->name, &name, error)) ||
	    gather(arguments, &parts, error))
		return NULL;

	scoped_memory char *config = parts_config_text(&parts);
	scoped_memory char *manifest = parts_manifest_text(&parts);
	scoped_import struct import import = import_begin(&arguments->store);
	scoped_image struct image image = {0};

	if (manifest_read_made(manifest, config, &image, error) ||
	    import_add(&import, arguments->name ? name.text : NULL, &image,
		       &(struct layer_source){.open = open_layers, .context = &parts}, error))
		return NULL;
	return import_commit(&import, error);
}
