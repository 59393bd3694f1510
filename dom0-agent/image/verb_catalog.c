/* The verbs that need only the catalog: ls, inspect, resolve, tag, rm and prune. */
#include <string.h>

#include "base/array.h"
#include "base/memory.h"
#include "base/scope.h"
#include "image/catalog.h"
#include "image/export/parts.h"
#include "image/limits.h"
#include "image/reference.h"
#include "image/verbs.h"

cJSON *verb_list(const struct arguments *arguments, struct error *error)
{
	scoped_catalog struct catalog catalog;

	if (catalog_open(&catalog, &arguments->store, error))
		return NULL;

	cJSON *summaries = cJSON_CreateArray();

	for (const cJSON *record = catalog.records->child; record; record = record->next)
		cJSON_AddItemToArray(summaries, catalog_summarise(record));
	return summaries;
}

static char *locate(const struct store *store, const char *folder, const char *digest)
{
	const char *colon = strchr(digest, ':');

	return memory_printf("%s/%s/%s", store->path, folder, colon ? colon + 1 : digest);
}

static cJSON *describe(const struct store *store, const cJSON *record, struct error *error)
{
	scoped_memory char *disk = locate(store, STORE_DISKS, json_string(record, "disk", ""));
	scoped_memory char *path = locate(store, STORE_BLOBS, json_string(record, "config", ""));
	scoped_json cJSON *config = json_read_file(store->fd, path, MAX_DOCUMENT_BYTES, error);

	if (!config) {
		error_wrap(error, "the image is damaged; remove it and add it again");
		return NULL;
	}

	cJSON *answer = catalog_summarise(record);

	json_set_string(answer, "disk", disk);
	json_set(answer, "config", cJSON_Duplicate(json_ensure_object(config, "config"), true));
	return answer;
}

cJSON *verb_resolve(const struct arguments *arguments, struct error *error)
{
	scoped_catalog struct catalog catalog;
	bool is_by_name;

	if (catalog_open(&catalog, &arguments->store, error))
		return NULL;

	const cJSON *record = catalog_find(&catalog, arguments->operands[0], &is_by_name, error);

	return record ? describe(&arguments->store, record, error) : NULL;
}

cJSON *verb_inspect(const struct arguments *arguments, struct error *error)
{
	scoped_catalog struct catalog catalog;
	scoped_parts struct parts parts = {0};
	bool is_by_name;

	if (catalog_open(&catalog, &arguments->store, error))
		return NULL;

	const cJSON *record = catalog_find(&catalog, arguments->operands[0], &is_by_name, error);

	if (!record || parts_open(&parts, &arguments->store, record, error))
		return NULL;

	cJSON *answer = catalog_summarise(record);
	cJSON *names = json_ensure_array(answer, "names"),
	      *sizes = json_ensure_array(answer, "layer_bytes");

	for (const cJSON *other = catalog.records->child; other; other = other->next)
		if (json_string(other, "name", NULL) &&
		    !strcmp(json_string(other, "digest", ""), json_string(record, "digest", "")))
			json_append_string(names, json_string(other, "name", ""));
	parts_find_layers(&parts, record);
	for_each(part, parts)
		cJSON_AddItemToArray(sizes, cJSON_CreateNumber((double)part->layer.blob.size));
	json_set(answer, "document", cJSON_Duplicate(parts.config, true));
	return answer;
}

cJSON *verb_tag(const struct arguments *arguments, struct error *error)
{
	scoped_catalog struct catalog catalog;
	struct reference_text name;
	bool is_by_name;

	if (catalog_open(&catalog, &arguments->store, error) ||
	    reference_parse_tag(arguments->operands[1], &name, error))
		return NULL;

	scoped_json cJSON *record = cJSON_Duplicate(
		catalog_find(&catalog, arguments->operands[0], &is_by_name, error), true);

	if (!record)
		return NULL;
	json_set_string(record, "name", name.text);
	catalog_add(&catalog, record);
	if (catalog_save(&catalog, error))
		return NULL;

	cJSON *summaries = cJSON_CreateArray();

	cJSON_AddItemToArray(summaries, catalog_summarise(record));
	return summaries;
}

static bool is_kept(const struct arguments *arguments, const cJSON *record)
{
	return json_get(arguments->kept, json_string(record, "digest", ""));
}

static void take_out(struct catalog *catalog, cJSON *record, cJSON *removed)
{
	cJSON_AddItemToArray(removed, catalog_summarise(record));
	cJSON_Delete(cJSON_DetachItemViaPointer(catalog->records, record));
}

/* Files go only once the index no longer lists them. */
static cJSON *finish_removal(const struct catalog *catalog, cJSON *removed, struct error *error)
{
	if (removed->child && catalog_save(catalog, error)) {
		cJSON_Delete(removed);
		return NULL;
	}
	catalog_sweep(catalog);
	return removed;
}

static cJSON *take_name_off(const struct catalog *catalog, cJSON *record, struct error *error)
{
	cJSON *removed = cJSON_CreateArray();

	cJSON_AddItemToArray(removed, catalog_summarise(record));
	json_set_string(record, "name", NULL);
	return finish_removal(catalog, removed, error);
}

cJSON *verb_remove(const struct arguments *arguments, struct error *error)
{
	scoped_catalog struct catalog catalog;
	bool is_by_name;

	if (catalog_open(&catalog, &arguments->store, error))
		return NULL;

	cJSON *found = catalog_find(&catalog, arguments->operands[0], &is_by_name, error);

	if (!found)
		return NULL;

	bool must_stay = is_kept(arguments, found) &&
			 (!is_by_name || catalog_count_records(&catalog, found) == 1);

	if (must_stay && is_by_name && arguments->is_forced)
		return take_name_off(&catalog, found, error);
	if (must_stay) {
		error_set(
			error, EBUSY,
			"a zone uses '%s', or a snapshot does; remove that first (see 'alcove ps -a' and 'alcove snapshot ls')",
			arguments->operands[0]);
		return NULL;
	}

	scoped_memory char *digest = memory_printf("%s", json_string(found, "digest", ""));
	cJSON *removed = cJSON_CreateArray();

	take_out(&catalog, found, removed);
	for (cJSON *record = catalog.records->child, *next; record && !is_by_name; record = next) {
		next = record->next;
		if (!strcmp(json_string(record, "digest", ""), digest))
			take_out(&catalog, record, removed);
	}
	return finish_removal(&catalog, removed, error);
}

cJSON *verb_prune(const struct arguments *arguments, struct error *error)
{
	scoped_catalog struct catalog catalog;

	if (catalog_open(&catalog, &arguments->store, error))
		return NULL;

	cJSON *removed = cJSON_CreateArray();

	for (cJSON *record = catalog.records->child, *next; record; record = next) {
		next = record->next;
		if (!json_string(record, "name", NULL) && !is_kept(arguments, record))
			take_out(&catalog, record, removed);
	}
	return finish_removal(&catalog, removed, error);
}
