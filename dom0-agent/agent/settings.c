#include "agent/settings.h"

#include <alcove/hypercall.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "agent/rates.h"
#include "agent/site.h"
#include "base/schema.h"
#include "base/units.h"
#include "policy/registry_name.h"
#include "protocol/blank_disk.h"

#define SETTINGS_VERSION 1

static const struct settings defaults = {
	/* So that all zones fit once each has given its cache back, and keeps only its kernel. */
	.memory_overcommit = 16,
	.memory_reserve_bytes = 64 * MIB,
	.memory_wait_ms = 60000,
	.default_disk_bytes = 10 * GIB,
	.log_bytes = 64 * MIB,
	/* Above the ranges of shadow's subuids and of systemd. */
	.first_uid = 0x70000000,
	/* Apart from the secrets, so that a copy of the state folder gives none away. */
	.secrets_key_file = "/etc/alcove/secrets.key",
};

static int check_file_path(const char *path, struct error *error)
{
	if (*path != '/' || path[strlen(path) - 1] == '/' || strlen(path) >= PATH_MAX)
		return error_set(error, EINVAL, "'%.200s' must be the absolute path of a file",
				 path);
	return 0;
}

static int check_registry(const char *text, struct error *error)
{
	char name[REGISTRY_NAME_BYTES];

	return registry_name_parse(text, name, error);
}

static int check_registry_key(const char *text, struct error *error)
{
	return strcmp(text, REGISTRY_OTHERS) ? check_registry(text, error) : 0;
}

/* alcove-image reads these for itself, at each pull. */
static const struct field registry_fields[] = {
	{"insecure", .type = FIELD_BOOL},
	{"blocked", .type = FIELD_BOOL},
	{"mirror", FIELD_STRING, .check = check_registry},
	{"ca_file", .type = FIELD_STRING},
	{"proxy", .type = FIELD_STRING},
	{0},
};

static const struct field fields[] = {
	{"version", FIELD_INTEGER, .min = SETTINGS_VERSION, .max = SETTINGS_VERSION},
	{"memory_overcommit", FIELD_NUMBER, .min = 0.1, .max = 10000},
	{"memory_reserve", .type = FIELD_STRING},
	{"memory_wait", .type = FIELD_STRING},
	{"default_disk", .type = FIELD_STRING},
	{"log_size", .type = FIELD_STRING},
	{"first_uid", FIELD_INTEGER, .min = 65536, .max = INT32_MAX - 3 * ALCOVE_MAX_ZONES},
	{"rates", FIELD_OBJECT, .members = rates_fields},
	{"dedicated_without_cache", .type = FIELD_BOOL},
	{"internal_ranges", FIELD_STRING, .shape = FIELD_LIST},
	{"proxy", .type = FIELD_STRING},
	{"secrets_key_file", FIELD_STRING, .check = check_file_path},
	{"identity", FIELD_OBJECT, .members = identity_settings_fields},
	{"audit", FIELD_OBJECT, .members = audit_settings_fields},
	{"metrics", FIELD_OBJECT, .members = metrics_settings_fields},
	{"registries", FIELD_OBJECT, FIELD_MAP, .check = check_registry_key,
	 .members = registry_fields},
	{0},
};

static int read_size(const cJSON *file, const char *key, uint64_t min_bytes, uint64_t *bytes,
		     struct error *error)
{
	const char *text = json_string(file, key, NULL);

	if (text && units_parse_size(text, bytes, error))
		return error_wrap(error, "%s", key);
	if (*bytes < min_bytes || *bytes > TIB)
		return error_set(error, EINVAL, "%s: must be from %s to 1 TiB", key,
				 units_format_size(min_bytes).text);
	return 0;
}

static int read_duration(const cJSON *file, const char *key, uint64_t *ms, struct error *error)
{
	const char *text = json_string(file, key, NULL);

	if (text && units_parse_duration(text, ms, error))
		return error_wrap(error, "%s", key);
	return *ms < 1000 ? error_set(error, EINVAL, "%s: must be a second or more", key) : 0;
}

int settings_load(const char *path, struct settings *settings, struct error *error)
{
	scoped_json cJSON *file = json_read_file(AT_FDCWD, path, MIB, error);

	*settings = defaults;
	settings->rates = rates_default;
	settings->audit = audit_settings_read(NULL);
	settings->metrics = metrics_settings_read(NULL);
	if (!file)
		return -1;
	if (schema_check(file, fields, error) ||
	    read_size(file, "memory_reserve", 0, &settings->memory_reserve_bytes, error) ||
	    read_duration(file, "memory_wait", &settings->memory_wait_ms, error) ||
	    read_size(file, "default_disk", BLANK_DISK_MIN_BYTES, &settings->default_disk_bytes,
		      error) ||
	    read_size(file, "log_size", 256 * KIB, &settings->log_bytes, error) ||
	    site_read(file, &settings->site, error) ||
	    identity_settings_read(json_get(file, "identity"), &settings->identity, error))
		return error_wrap(error, "%s", path);
	settings->audit = audit_settings_read(file);
	settings->metrics = metrics_settings_read(file);
	settings->memory_overcommit =
		json_number(file, "memory_overcommit", defaults.memory_overcommit);
	settings->rates = rates_read(json_get(file, "rates"), rates_default);
	settings->accepts_shared_cache = json_is_true(file, "dedicated_without_cache");
	settings->first_uid = (uid_t)json_integer(file, "first_uid", defaults.first_uid);
	(void)snprintf(settings->secrets_key_file, sizeof(settings->secrets_key_file), "%s",
		       json_string(file, "secrets_key_file", defaults.secrets_key_file));
	return 0;
}

cJSON *settings_describe(const struct settings *settings)
{
	cJSON *object = cJSON_CreateObject();

	json_set(object, "memory_overcommit", cJSON_CreateNumber(settings->memory_overcommit));
	json_set_integer(object, "memory_reserve_bytes", (int64_t)settings->memory_reserve_bytes);
	json_set_integer(object, "memory_wait_ms", (int64_t)settings->memory_wait_ms);
	json_set_integer(object, "default_disk_bytes", (int64_t)settings->default_disk_bytes);
	json_set_integer(object, "log_size_bytes", (int64_t)settings->log_bytes);
	json_set(object, "rates", rates_describe(&settings->rates));
	json_set_bool(object, "dedicated_without_cache", settings->accepts_shared_cache);
	json_set_integer(object, "first_uid", settings->first_uid);
	json_set_string(object, "secrets_key_file", settings->secrets_key_file);
	for (uint32_t i = 0; i < settings->site.internal_count; i++)
		json_append_string(json_ensure_array(object, "internal_ranges"),
				   prefix_format(&settings->site.internal[i]).text);
	identity_settings_describe(&settings->identity, object);
	monitor_settings_describe(&settings->audit, &settings->metrics, object);
	return object;
}
