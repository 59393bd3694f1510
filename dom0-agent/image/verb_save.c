/*
 * save: one tar file that is both an OCI layout and a docker-archive, as Docker's have been since
 * version 25. The same images always give the same bytes.
 */
#include <string.h>

#include "base/array.h"
#include "base/memory.h"
#include "base/scope.h"
#include "image/catalog.h"
#include "image/export/parts.h"
#include "image/limits.h"
#include "image/reference.h"
#include "image/verbs.h"
#include "protocol/tar_writer.h"

#define BLOB_FOLDER "blobs/sha256"

#define scoped_save __attribute__((cleanup(release)))

struct saved_image {
	struct parts parts;
	char *digest;
	cJSON *names;
};

struct save {
	LIST_OF(struct saved_image) images;
	FILE *output;
	cJSON *summaries, *index, *docker_items;
	cJSON *written; /* blobs' digests, as keys */
};

static void release(struct save *save)
{
	for (size_t i = 0; i < save->images.count; i++) {
		parts_release(&save->images.each[i].parts);
		free(save->images.each[i].digest);
		cJSON_Delete(save->images.each[i].names);
	}
	free(save->images.each);
	if (save->output)
		(void)fclose(save->output);
	cJSON_Delete(save->summaries);
	cJSON_Delete(save->index);
	cJSON_Delete(save->docker_items);
	cJSON_Delete(save->written);
}

static struct saved_image *find_image(struct save *save, const char *digest)
{
	for (size_t i = 0; i < save->images.count; i++)
		if (!strcmp(save->images.each[i].digest, digest))
			return &save->images.each[i];
	save->images.each = memory_resize(save->images.each,
					  (save->images.count + 1) * sizeof(struct saved_image));
	save->images.each[save->images.count] = (struct saved_image){
		.digest = memory_printf("%s", digest), .names = cJSON_CreateArray()};
	return &save->images.each[save->images.count++];
}

/* An archive's names are tags alone. */
static int choose(struct save *save, const struct store *store, const cJSON *record,
		  bool is_by_name, struct error *error)
{
	struct saved_image *image = find_image(save, json_string(record, "digest", ""));
	const char *name = json_string(record, "name", "");

	if (cJSON_GetArraySize(save->summaries) == MAX_MANIFESTS)
		return error_set(error, E2BIG, "an archive holds at most %d names", MAX_MANIFESTS);
	cJSON_AddItemToArray(save->summaries, catalog_summarise(record));
	if (is_by_name && !strchr(name, '@') && !json_has_string(image->names->child, name))
		json_append_string(image->names, name);
	if (image->parts.config)
		return 0;
	if (parts_open(&image->parts, store, record, error))
		return -1;
	parts_find_layers(&image->parts, record);
	return 0;
}

/* As in Docker, a name with no tag stands for all its tags. Returns how many there are, or -1. */
static int choose_tags(struct save *save, const struct catalog *catalog, const char *text,
		       struct error *error)
{
	struct reference reference;
	int count = 0;

	if (reference_parse(text, &reference, error))
		return -1;
	if (strpbrk(basename(text), ":@"))
		return 0;

	struct reference_text start = reference_format(&reference);
	size_t length = strlen(start.text) - strlen(reference.tag);

	for (const cJSON *record = catalog->records->child; record; record = record->next) {
		const char *name = json_string(record, "name", "");

		if (strncmp(name, start.text, length) != 0 || strchr(name + length, '/'))
			continue;
		if (choose(save, catalog->store, record, true, error))
			return -1;
		count++;
	}
	return count;
}

static int choose_all(struct save *save, const struct arguments *arguments, struct error *error)
{
	scoped_catalog struct catalog catalog;

	if (catalog_open(&catalog, &arguments->store, error))
		return -1;
	for (char *const *text = arguments->operands; *text; text++) {
		int count = choose_tags(save, &catalog, *text, error);
		bool is_by_name;

		if (count > 0)
			continue;

		const cJSON *record =
			count ? NULL : catalog_find(&catalog, *text, &is_by_name, error);

		if (!record || choose(save, catalog.store, record, is_by_name, error))
			return -1;
	}
	return 0;
}

static void begin_member(const struct save *save, const char *path, mode_t mode, uint64_t size)
{
	tar_write_header(save->output,
			 &(struct tar_entry){.path = path,
					     .status = {.st_mode = mode, .st_size = (off_t)size}});
}

static void write_text(const struct save *save, const char *path, const char *text)
{
	begin_member(save, path, S_IFREG | 0644, strlen(text));
	(void)fputs(text, save->output);
	tar_write_padding(save->output, strlen(text));
}

static void write_json(const struct save *save, const char *path, const cJSON *value)
{
	scoped_memory char *text = cJSON_PrintUnformatted(value);

	write_text(save, path, text);
}

static char *blob_path(const struct digest *digest)
{
	return memory_printf(BLOB_FOLDER "/%s", digest_hex(digest));
}

static bool is_new(const struct save *save, const struct digest *digest)
{
	bool is_written = json_get(save->written, digest->text);

	json_set_bool(save->written, digest->text, true);
	return !is_written;
}

static struct digest write_document(const struct save *save, const char *text)
{
	struct digest digest = digest_of(text, strlen(text));
	scoped_memory char *path = blob_path(&digest);

	if (is_new(save, &digest))
		write_text(save, path, text);
	return digest;
}

static int fail_to_write(struct error *error)
{
	return error_from_errno(error, "cannot write the archive");
}

static int write_layer(const struct save *save, const char *path, const struct part *part,
		       struct error *error)
{
	scoped_hasher struct hasher hasher = {0};
	static char chunk[256 * KIB];
	ssize_t length;

	hasher_start(&hasher);
	begin_member(save, path, S_IFREG | 0644, part->extent.size);
	for (off_t done = 0; (length = pread(part->extent.fd, chunk, sizeof(chunk), done)) > 0;
	     done += length) {
		hasher_add(&hasher, chunk, (size_t)length);
		if (fwrite(chunk, 1, (size_t)length, save->output) != (size_t)length)
			return fail_to_write(error);
	}
	if (length < 0)
		return error_from_errno(error, "cannot read a layer");
	tar_write_padding(save->output, part->extent.size);

	struct digest actual = hasher_finish(&hasher);

	if (digest_expect(&part->layer.blob.digest, &actual, error))
		return error_wrap(error, "a layer in the store");
	return 0;
}

/* Podman would take a short name for one of its own making. */
static void list_name(const struct save *save, const cJSON *descriptor, const char *name,
		      cJSON *tags)
{
	cJSON *copy = cJSON_Duplicate(descriptor, true);
	struct reference reference;
	struct error ignored;

	cJSON_AddItemToArray(json_ensure_array(save->index, "manifests"), copy);
	if (!name || reference_parse(name, &reference, &ignored))
		return;

	scoped_memory char *full =
		memory_printf("%s/%s:%s", reference.registry, reference.repository, reference.tag);
	cJSON *annotations = json_ensure_object(copy, "annotations");

	json_set_string(annotations, "io.containerd.image.name", full);
	json_set_string(annotations, "org.opencontainers.image.ref.name", full);
	json_append_string(tags, full);
}

static int write_image(const struct save *save, struct saved_image *image, struct error *error)
{
	struct parts *parts = &image->parts;

	if (!parts->count && parts_squash(parts, error))
		return -1;

	scoped_memory char *config = parts_config_text(parts),
			   *manifest = parts_manifest_text(parts);
	struct digest config_digest = write_document(save, config);
	scoped_memory char *config_path = blob_path(&config_digest);
	scoped_json cJSON *descriptor = manifest_make_descriptor(
		MEDIA_OCI_MANIFEST, write_document(save, manifest).text, strlen(manifest));
	cJSON *item = cJSON_CreateObject();
	const cJSON *name = image->names->child;

	cJSON_AddItemToArray(save->docker_items, item);
	json_set_string(item, "Config", config_path);
	do
		list_name(save, descriptor, cJSON_GetStringValue(name),
			  json_ensure_array(item, "RepoTags"));
	while (name && (name = name->next));
	for_each(part, *parts) {
		scoped_memory char *path = blob_path(&part->layer.blob.digest);

		json_append_string(json_ensure_array(item, "Layers"), path);
		if (is_new(save, &part->layer.blob.digest) && write_layer(save, path, part, error))
			return -1;
	}
	return 0;
}

/* The lists come last, so that an archive that was cut short holds no image. */
static int write_archive(struct save *save, struct error *error)
{
	json_set_integer(save->index, "schemaVersion", 2);
	json_set_string(save->index, "mediaType", MEDIA_OCI_INDEX);
	begin_member(save, "blobs", S_IFDIR | 0755, 0);
	begin_member(save, BLOB_FOLDER, S_IFDIR | 0755, 0);
	for (size_t i = 0; i < save->images.count; i++) {
		struct saved_image *image = &save->images.each[i];

		if (write_image(save, image, error))
			return error_wrap(error, "cannot save %.80s",
					  cJSON_GetStringValue(image->names->child)
						  ?: image->digest);
		/* Only one merged layer at a time takes up space. */
		parts_release(&image->parts);
		image->parts = (struct parts){0};
	}
	write_text(save, "oci-layout", "{\"imageLayoutVersion\":\"1.0.0\"}");
	write_json(save, "index.json", save->index);
	write_json(save, "manifest.json", save->docker_items);
	return tar_write_end(save->output) ? fail_to_write(error) : 0;
}

cJSON *verb_save(const struct arguments *arguments, struct error *error)
{
	scoped_save struct save save = {.summaries = cJSON_CreateArray(),
					.index = cJSON_CreateObject(),
					.docker_items = cJSON_CreateArray(),
					.written = cJSON_CreateObject()};

	if (isatty(arguments->fd))
		error_set(error, EINVAL, "an archive is not for a terminal");
	else if (!(save.output = fdopen(arguments->fd, "w")))
		fail_to_write(error);
	else if (!choose_all(&save, arguments, error) && !write_archive(&save, error))
		return cJSON_Duplicate(save.summaries, true);
	return NULL;
}
