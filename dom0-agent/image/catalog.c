#include "image/catalog.h"

#include <string.h>

#include "base/memory.h"
#include "base/scope.h"
#include "base/units.h"
#include "image/reference.h"

#define CATALOG_NAME "index.json"
#define CATALOG_VERSION 1
#define MAX_CATALOG_BYTES (64 * MIB)
#define MIN_DIGEST_DIGITS 6

int catalog_open(struct catalog *catalog, const struct store *store, struct error *error)
{
	*catalog = (struct catalog){.store = store, .lock = store_lock(store, error)};
	if (catalog->lock < 0)
		return -1;
	catalog->document = json_read_file(store->fd, CATALOG_NAME, MAX_CATALOG_BYTES, error);
	if (!catalog->document && error->code != ENOENT)
		return error_wrap(error, "the image store %s is damaged", store->path);
	if (!catalog->document) {
		catalog->document = cJSON_CreateObject();
		json_set_integer(catalog->document, "version", CATALOG_VERSION);
	}
	if (json_integer(catalog->document, "version", 0) != CATALOG_VERSION)
		return error_set(
			error, EPROTO,
			"the image store %s is not of version %d; use the Alcove that made it",
			store->path, CATALOG_VERSION);
	catalog->records = json_ensure_array(catalog->document, "images");
	return 0;
}

void catalog_close(struct catalog *catalog)
{
	cJSON_Delete(catalog->document);
	scope_close(&catalog->lock);
}

int catalog_save(const struct catalog *catalog, struct error *error)
{
	scoped_memory char *text = cJSON_Print(catalog->document);

	return store_replace(catalog->store, CATALOG_NAME, text, error);
}

static bool has_value(const cJSON *record, const char *key, const char *value)
{
	return !strcmp(json_string(record, key, ""), value);
}

static cJSON *find_named(const struct catalog *catalog, const char *name)
{
	cJSON *record = catalog->records->child;

	while (record && !has_value(record, "name", name))
		record = record->next;
	return record;
}

static bool has_digest_starting(const cJSON *record, const char *start)
{
	for (const char *const *key = (const char *[]){"digest", "source", "config", NULL}; *key;
	     key++)
		if (!strncmp(json_string(record, *key, ""), start, strlen(start)))
			return true;
	return false;
}

static int find_by_digest(const struct catalog *catalog, const char *text, cJSON **found,
			  struct error *error)
{
	bool has_prefix = !strncmp(text, DIGEST_PREFIX, strlen(DIGEST_PREFIX));
	const char *digits = has_prefix ? text + strlen(DIGEST_PREFIX) : text;
	scoped_memory char *start = memory_printf(DIGEST_PREFIX "%s", digits);

	if (strlen(digits) < MIN_DIGEST_DIGITS)
		return 0;
	for (cJSON *record = catalog->records->child; record; record = record->next) {
		if (!has_digest_starting(record, start))
			continue;
		if (*found && !has_value(record, "digest", json_string(*found, "digest", "")))
			return error_set(error, EINVAL, "'%s' fits several images; use a name",
					 text);
		*found = *found ? *found : record;
	}
	return 0;
}

/* Podman and Buildah save what they built as "localhost/NAME", and run it as NAME. */
static cJSON *find_by_name(const struct catalog *catalog, const char *text,
			   const struct reference *reference)
{
	scoped_memory char *local_text = memory_printf("localhost/%s", text);
	cJSON *record = find_named(catalog, reference_format(reference).text);
	struct reference local;
	struct error ignored;

	if (!record && !strcmp(reference->registry, REGISTRY_DEFAULT) &&
	    !reference_parse(local_text, &local, &ignored))
		record = find_named(catalog, reference_format(&local).text);
	return record;
}

cJSON *catalog_find(const struct catalog *catalog, const char *text, bool *is_by_name,
		    struct error *error)
{
	struct reference reference;

	if (reference_parse(text, &reference, error))
		return NULL;

	/* No name may pose as a digest. */
	bool is_digest = !strncmp(text, DIGEST_PREFIX, strlen(DIGEST_PREFIX));
	cJSON *record = is_digest ? NULL : find_by_name(catalog, text, &reference);
	const char *digest = *reference.digest.text ? reference.digest.text : text;

	*is_by_name = record;
	if (!record && find_by_digest(catalog, digest, &record, error))
		return NULL;
	if (!record)
		error_set(error, ESRCH, "no such image: '%s'; see 'alcove image ls'", text);
	return record;
}

size_t catalog_count_records(const struct catalog *catalog, const cJSON *record)
{
	size_t count = 0;

	for (const cJSON *other = catalog->records->child; other; other = other->next)
		count += has_value(other, "digest", json_string(record, "digest", ""));
	return count;
}

static void drop_needless_nameless(struct catalog *catalog)
{
	for (cJSON *record = catalog->records->child, *next; record; record = next) {
		next = record->next;
		if (!json_string(record, "name", NULL) &&
		    catalog_count_records(catalog, record) > 1)
			cJSON_Delete(cJSON_DetachItemViaPointer(catalog->records, record));
	}
}

void catalog_add(struct catalog *catalog, const cJSON *record)
{
	const char *name = json_string(record, "name", NULL);
	cJSON *previous = name ? find_named(catalog, name) : NULL;

	if (previous)
		json_set_string(previous, "name", NULL);
	cJSON_AddItemToArray(catalog->records, cJSON_Duplicate(record, true));
	drop_needless_nameless(catalog);
}

void catalog_sweep_disks(const struct catalog *catalog)
{
	scoped_json cJSON *listed = cJSON_CreateObject();

	for (const cJSON *record = catalog->records->child; record; record = record->next)
		json_set_bool(listed, json_string(record, "disk", ""), true);
	store_sweep(catalog->store, STORE_DISKS, listed);
}

void catalog_sweep(const struct catalog *catalog)
{
	scoped_json cJSON *listed = cJSON_CreateObject();

	for (const cJSON *record = catalog->records->child; record; record = record->next) {
		json_set_bool(listed, json_string(record, "config", ""), true);
		for (const cJSON *layer = json_first(record, "layers"); layer; layer = layer->next)
			if (cJSON_IsString(layer))
				json_set_bool(listed, layer->valuestring, true);
	}
	store_sweep(catalog->store, STORE_BLOBS, listed);
	catalog_sweep_disks(catalog);
}

cJSON *catalog_summarise(const cJSON *record)
{
	cJSON *summary = cJSON_CreateObject();

	json_set_string(summary, "name", json_string(record, "name", NULL));
	json_set_string(summary, "digest", json_string(record, "digest", ""));
	json_set_integer(summary, "size_bytes", json_integer(record, "size_bytes", 0));
	json_set_string(summary, "created", json_string(record, "created", NULL));
	return summary;
}
