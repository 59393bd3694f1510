#include "base/json.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/units.h"

#define MAX_VERSIONED_BYTES (64 * MIB)

static void *allocate(size_t bytes)
{
	return memory_resize(NULL, bytes);
}

void json_abort_without_memory(void)
{
	cJSON_InitHooks(&(cJSON_Hooks){.malloc_fn = allocate, .free_fn = free});
}

/* cJSON would silently end the string there. */
static const char *find_escaped_nul(const char *text)
{
	for (text = strchr(text, '\\'); text && text[1]; text = strchr(text + 2, '\\'))
		if (!strncmp(text + 1, "u0000", 5))
			return text;
	return NULL;
}

static void report(const char *text, const char *place, const char *problem, struct error *error)
{
	size_t line = 1, column = 1;

	for (; *text && text < place; text++) {
		line += *text == '\n';
		column = *text == '\n' ? 1 : column + 1;
	}
	error_set(error, EINVAL, "%s at line %zu, column %zu", problem, line, column);
}

cJSON *json_parse(const char *text, struct error *error)
{
	const char *place = find_escaped_nul(text);

	if (place) {
		report(text, place, "a NUL character in a JSON string", error);
		return NULL;
	}

	cJSON *value = cJSON_ParseWithOpts(text, &place, true);

	if (!value)
		report(text, place, "malformed JSON", error);
	return value;
}

cJSON *json_read_file(int dir, const char *path, size_t max_bytes, struct error *error)
{
	scoped_memory char *text = file_read_text(dir, path, max_bytes, error);
	cJSON *value = text ? json_parse(text, error) : NULL;

	if (text && !value)
		error_wrap(error, "%s", path);
	return value;
}

/* A file that was not synced can be empty after a power cut, which counts as missing. */
cJSON *json_read_versioned(int dir, const char *name, int version, struct error *error)
{
	struct stat file;

	if (!fstatat(dir, name, &file, 0) && !file.st_size) {
		error_set(error, ENOENT, "%s is empty", name);
		return NULL;
	}

	cJSON *object = json_read_file(dir, name, MAX_VERSIONED_BYTES, error);
	int64_t found = json_integer(object, "version", 0);

	if (!object || found == version)
		return object;
	error_set(error, found ? EPROTONOSUPPORT : EINVAL,
		  "%s has format version %" PRId64 ", and this agent reads %d", name, found,
		  version);
	cJSON_Delete(object);
	return NULL;
}

int json_write_versioned(int dir, const char *name, cJSON *object, int version, bool is_durable,
			 struct error *error)
{
	json_set_integer(object, "version", version);

	scoped_memory char *text = cJSON_PrintUnformatted(object);

	return file_replace(dir, name, text, is_durable, error);
}

cJSON *json_get(const cJSON *object, const char *key)
{
	return cJSON_IsObject(object) ? cJSON_GetObjectItemCaseSensitive(object, key) : NULL;
}

const cJSON *json_first(const cJSON *object, const char *key)
{
	const cJSON *member = json_get(object, key);

	return member ? member->child : NULL;
}

const char *json_string(const cJSON *object, const char *key, const char *fallback)
{
	const cJSON *member = json_get(object, key);

	return member && cJSON_IsString(member) ? member->valuestring : fallback;
}

double json_number(const cJSON *object, const char *key, double fallback)
{
	const cJSON *member = json_get(object, key);

	return member && cJSON_IsNumber(member) ? member->valuedouble : fallback;
}

int64_t json_integer(const cJSON *object, const char *key, int64_t fallback)
{
	double value = json_number(object, key, 0x1p63);

	return value > -0x1p63 && value < 0x1p63 ? (int64_t)value : fallback;
}

bool json_is_true(const cJSON *object, const char *key)
{
	return cJSON_IsTrue(json_get(object, key));
}

void json_set(cJSON *object, const char *key, cJSON *value)
{
	if (json_get(object, key))
		cJSON_ReplaceItemInObjectCaseSensitive(object, key, value);
	else
		cJSON_AddItemToObject(object, key, value);
}

void json_set_string(cJSON *object, const char *key, const char *value)
{
	json_set(object, key, value ? cJSON_CreateString(value) : cJSON_CreateNull());
}

void json_set_integer(cJSON *object, const char *key, int64_t value)
{
	json_set(object, key, cJSON_CreateNumber((double)value));
}

void json_set_bool(cJSON *object, const char *key, bool value)
{
	json_set(object, key, cJSON_CreateBool(value));
}

cJSON *json_ensure_array(cJSON *object, const char *key)
{
	if (!cJSON_IsArray(json_get(object, key)))
		json_set(object, key, cJSON_CreateArray());
	return json_get(object, key);
}

cJSON *json_ensure_object(cJSON *object, const char *key)
{
	if (!cJSON_IsObject(json_get(object, key)))
		json_set(object, key, cJSON_CreateObject());
	return json_get(object, key);
}

void json_append_string(cJSON *array, const char *value)
{
	cJSON_AddItemToArray(array, cJSON_CreateString(value));
}

bool json_has_string(const cJSON *item, const char *text)
{
	while (item && !(cJSON_IsString(item) && !strcmp(item->valuestring, text)))
		item = item->next;
	return item;
}
