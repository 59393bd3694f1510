#include "image/export/parts.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/array.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "image/export/capture.h"
#include "image/export/squash.h"
#include "image/limits.h"

#define GZIP_MAGIC "\x1f\x8b"
#define ZSTD_MAGIC "\x28\xb5\x2f\xfd"

static int open_file(const struct store *store, const char *folder, const char *digest_text)
{
	struct digest digest;
	struct error ignored;

	errno = EINVAL;
	if (!digest_text || digest_parse(digest_text, &digest, &ignored))
		return -1;

	scoped_memory char *path = memory_printf("%s/%s", folder, digest_hex(&digest));

	return openat(store->fd, path, O_RDONLY | O_CLOEXEC);
}

int parts_open(struct parts *parts, const struct store *store, const cJSON *record,
	       struct error *error)
{
	scoped_fd int config = open_file(store, STORE_BLOBS, json_string(record, "config", NULL));
	size_t length;

	parts->store = store;
	parts->disk =
		config < 0 ? -1 : open_file(store, STORE_DISKS, json_string(record, "disk", NULL));
	if (parts->disk < 0)
		return error_from_errno(error, "the image is damaged; remove it and add it again");
	parts->stored_config = file_read_fd(config, MAX_DOCUMENT_BYTES, &length, error);
	parts->config = parts->stored_config ? json_parse(parts->stored_config, error) : NULL;
	if (!parts->config)
		return error_wrap(error, "the image is damaged; remove it and add it again");
	if (!cJSON_IsObject(parts->config)) {
		cJSON_Delete(parts->config);
		parts->config = cJSON_CreateObject();
	}
	return 0;
}

static void append(struct parts *parts, const struct part *part)
{
	parts->each = memory_resize(parts->each, (parts->count + 1) * sizeof(*part));
	parts->each[parts->count++] = *part;
}

static void drop_layers(struct parts *parts)
{
	while (parts->count)
		close(parts->each[--parts->count].extent.fd);
}

/* The store keeps no manifest, which would have said. */
static const char *guess_media_type(const struct layer *layer, int blob)
{
	char start[sizeof(ZSTD_MAGIC)] = "";

	if (digest_equals(&layer->blob.digest, &layer->diff_id))
		return MEDIA_OCI_LAYER;
	(void)!pread(blob, start, sizeof(start), 0);
	if (!memcmp(start, GZIP_MAGIC, strlen(GZIP_MAGIC)))
		return MEDIA_OCI_LAYER "+gzip";
	return memcmp(start, ZSTD_MAGIC, strlen(ZSTD_MAGIC)) ? NULL : MEDIA_OCI_LAYER "+zstd";
}

static bool find_layer(struct parts *parts, const char *digest, const char *diff_id)
{
	scoped_fd int blob = open_file(parts->store, STORE_BLOBS, digest);
	struct error ignored;
	struct stat status;
	struct part part;

	if (blob < 0 || fstat(blob, &status) ||
	    digest_parse(digest, &part.layer.blob.digest, &ignored) ||
	    digest_parse(diff_id ?: "", &part.layer.diff_id, &ignored) ||
	    !(part.media_type = guess_media_type(&part.layer, blob)))
		return false;
	part.layer.blob.size = (uint64_t)status.st_size;
	part.extent = (struct extent){.fd = take_fd(&blob), .size = part.layer.blob.size};
	append(parts, &part);
	return true;
}

void parts_find_layers(struct parts *parts, const cJSON *record)
{
	const cJSON *diff_id = json_first(json_get(parts->config, "rootfs"), "diff_ids");
	const cJSON *layer = json_first(record, "layers");

	while (layer && diff_id &&
	       find_layer(parts, cJSON_GetStringValue(layer), cJSON_GetStringValue(diff_id))) {
		layer = layer->next;
		diff_id = diff_id->next;
	}
	if (layer)
		drop_layers(parts);
}

void parts_add(struct parts *parts, const struct part *part, cJSON *step)
{
	json_append_string(json_ensure_array(json_get(parts->config, "rootfs"), "diff_ids"),
			   part->layer.diff_id.text);
	cJSON_AddItemToArray(json_get(parts->config, "history"), step);
	append(parts, part);
	free(parts->stored_config);
	parts->stored_config = NULL;
}

/* The history stays, but tools count on one entry that is not empty for each layer. */
static void forget_layers(struct parts *parts)
{
	cJSON *history = cJSON_CreateArray(), *rootfs = cJSON_CreateObject();

	for (const cJSON *step = json_first(parts->config, "history"); step; step = step->next) {
		if (!cJSON_IsObject(step))
			continue;

		cJSON *copy = cJSON_Duplicate(step, true);

		json_set_bool(copy, "empty_layer", true);
		cJSON_AddItemToArray(history, copy);
	}
	json_set_string(rootfs, "type", "layers");
	json_set(parts->config, "history", history);
	json_set(parts->config, "rootfs", rootfs);
	json_set_string(parts->config, "os", "linux");
	json_set_string(parts->config, "architecture", "amd64");
}

int parts_squash(struct parts *parts, struct error *error)
{
	const cJSON *diff_ids = json_get(json_get(parts->config, "rootfs"), "diff_ids");
	const char *first = cJSON_GetStringValue(cJSON_GetArrayItem(diff_ids, 0));
	const char *created = json_string(parts->config, "created", NULL);
	struct part part = {.media_type = MEDIA_OCI_LAYER};

	if (capture_layer(parts->store, SQUASH_JOB, parts->disk, &part.layer, &part.extent, error))
		return -1;
	/* It came from an earlier save, and so keeps its ID. */
	if (cJSON_GetArraySize(diff_ids) == 1 && first && !strcmp(first, part.layer.diff_id.text) &&
	    cJSON_IsArray(json_get(parts->config, "history"))) {
		append(parts, &part);
		return 0;
	}

	cJSON *step = cJSON_CreateObject();

	if (created)
		json_set_string(step, "created", created);
	json_set_string(step, "comment", "all earlier layers, merged into one");
	forget_layers(parts);
	parts_add(parts, &part, step);
	return 0;
}

char *parts_config_text(const struct parts *parts)
{
	return parts->stored_config ? memory_printf("%s", parts->stored_config)
				    : cJSON_PrintUnformatted(parts->config);
}

char *parts_manifest_text(const struct parts *parts)
{
	scoped_memory char *config = parts_config_text(parts);
	scoped_json cJSON *manifest = manifest_make(config, strlen(config));

	for_each(part, *parts)
		cJSON_AddItemToArray(json_get(manifest, "layers"),
				     manifest_make_descriptor(part->media_type,
							      part->layer.blob.digest.text,
							      part->layer.blob.size));
	return cJSON_PrintUnformatted(manifest);
}

void parts_release(struct parts *parts)
{
	drop_layers(parts);
	if (parts->store)
		scope_close(&parts->disk);
	cJSON_Delete(parts->config);
	free(parts->stored_config);
	free(parts->each);
}
