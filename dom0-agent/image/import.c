#include "image/import.h"

#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "image/catalog.h"
#include "image/flatten/disk.h"
#include "image/flatten/flatten.h"

struct import import_begin(const struct store *store)
{
	return (struct import){.store = store, .records = cJSON_CreateArray()};
}

void import_hold(struct import *import, int fd)
{
	import->held = memory_resize(import->held, (import->held_count + 1) * sizeof(int));
	import->held[import->held_count++] = fd;
}

static int store_config(struct import *import, const struct image *image, struct error *error)
{
	scoped_store_file struct store_file file = {.fd = -1};

	if (store_claim(import->store, STORE_BLOBS, &image->config.digest, &file, error))
		return -1;
	if (!file.is_complete) {
		if (ftruncate(file.fd, 0) ||
		    file_write_fd(file.fd, image->config_text, image->config.size))
			return store_write_error(error);
		if (store_publish(import->store, &file, error))
			return -1;
	}
	import_hold(import, take_fd(&file.fd));
	return 0;
}

/*
 * The blobs' digests count as well as the diff IDs, since only those are checked outside the jail:
 * a layer that took over its worker cannot pass for another image's.
 */
static struct digest name_disk(const struct image *image)
{
	scoped_hasher struct hasher hasher = {0};

	hasher_start(&hasher);
	hasher_add(&hasher, FLATTEN_FORMAT, sizeof(FLATTEN_FORMAT));
	for (size_t i = 0; i < image->layer_count; i++) {
		hasher_add(&hasher, &image->layers[i].blob.digest, sizeof(struct digest));
		hasher_add(&hasher, &image->layers[i].diff_id, sizeof(struct digest));
	}
	return hasher_finish(&hasher);
}

static int use_layers(const struct import *import, const struct image *image,
		      const struct extent *extents, struct store_file *disk, struct error *error)
{
	if (disk->is_complete)
		return flatten_check(image, extents, error);
	if (ftruncate(disk->fd, 0))
		return store_write_error(error);
	if (flatten(image, extents, disk->fd, error))
		return -1;
	return store_publish(import->store, disk, error);
}

static int fill_disk(const struct import *import, const struct image *image,
		     const struct layer_source *layers, struct store_file *disk,
		     struct error *error)
{
	scoped_memory struct extent *extents =
		memory_zeroed((image->layer_count + 1) * sizeof(*extents));

	if (disk->is_complete && layers->is_remote)
		return 0;
	for (size_t i = 0; i < image->layer_count; i++)
		extents[i].fd = -1;

	int result = layers->open(layers->context, image, extents, error);

	if (!result)
		result = use_layers(import, image, extents, disk, error);
	for (size_t i = 0; i < image->layer_count; i++)
		scope_close(&extents[i].fd);
	return result;
}

static cJSON *make_record(const char *name, const struct image *image, const struct digest *disk,
			  int disk_fd)
{
	cJSON *record = cJSON_CreateObject();
	struct stat status = {0};

	fstat(disk_fd, &status);
	json_set_string(record, "name", name);
	json_set_string(record, "digest", image->digest.text);
	json_set_string(record, "source", image->source.text);
	json_set_string(record, "config", image->config.digest.text);
	json_set_string(record, "disk", disk->text);
	json_set_integer(record, "size_bytes", status.st_blocks * S_BLKSIZE);
	json_set_string(record, "created", image->created);
	for (size_t i = 0; i < image->layer_count; i++)
		json_append_string(json_ensure_array(record, "layers"),
				   image->layers[i].blob.digest.text);
	return record;
}

int import_add(struct import *import, const char *name, const struct image *image,
	       const struct layer_source *layers, struct error *error)
{
	scoped_store_file struct store_file disk = {.fd = -1};
	struct digest disk_name = name_disk(image);

	if (store_config(import, image, error) ||
	    store_claim_current(import->store, STORE_DISKS, &disk_name, disk_is_outdated, &disk,
				error) ||
	    fill_disk(import, image, layers, &disk, error))
		return -1;
	cJSON_AddItemToArray(import->records, make_record(name, image, &disk_name, disk.fd));
	import_hold(import, take_fd(&disk.fd));
	return 0;
}

cJSON *import_commit(struct import *import, struct error *error)
{
	scoped_catalog struct catalog catalog;

	if (catalog_open(&catalog, import->store, error))
		return NULL;
	for (const cJSON *record = import->records->child; record; record = record->next)
		catalog_add(&catalog, record);
	if (catalog_save(&catalog, error))
		return NULL;

	cJSON *summaries = cJSON_CreateArray();

	for (const cJSON *record = import->records->child; record; record = record->next)
		cJSON_AddItemToArray(summaries, catalog_summarise(record));
	import->keeps_downloads = true;
	return summaries;
}

void import_end(struct import *import)
{
	scoped_catalog struct catalog catalog;
	struct error ignored;

	for (size_t i = 0; i < import->held_count; i++)
		close(import->held[i]);
	free(import->held);
	cJSON_Delete(import->records);
	if (catalog_open(&catalog, import->store, &ignored))
		return;
	if (import->keeps_downloads)
		catalog_sweep_disks(&catalog);
	else
		catalog_sweep(&catalog);
}
