#include "agent/monitor_settings.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "agent/ports.h"
#include "base/units.h"

#define DEFAULT_SIZE "1g"
#define DEFAULT_RECORDS_PER_HOUR 2000
#define DEFAULT_LISTEN "127.0.0.1:9464"

static int check_size(const char *text, struct error *error)
{
	uint64_t bytes;

	if (units_parse_size(text, &bytes, error))
		return -1;
	return bytes < MIB || bytes > TIB ? error_set(error, EINVAL, "must be from 1 MiB to 1 TiB")
					  : 0;
}

static int check_listen(const char *text, struct error *error)
{
	union endpoint address;

	return ports_parse_endpoint(text, &address, error);
}

static int check_token_file(const char *path, struct error *error)
{
	if (*path != '/' || strlen(path) >= PATH_MAX)
		return error_set(error, EINVAL, "'%.200s' must be an absolute path", path);
	return 0;
}

const struct field audit_settings_fields[] = {
	{"enabled", .type = FIELD_BOOL},
	{"size", FIELD_STRING, .check = check_size},
	{"records_per_hour", FIELD_INTEGER, .min = 1, .max = 1e7},
	{0},
};

const struct field metrics_settings_fields[] = {
	{"enabled", .type = FIELD_BOOL},
	{"listen", FIELD_STRING, .check = check_listen},
	{"token_file", FIELD_STRING, .check = check_token_file},
	{0},
};

struct audit_settings audit_settings_read(const cJSON *file)
{
	const cJSON *given = json_get(file, "audit");
	struct audit_settings settings = {
		.is_enabled = !cJSON_IsFalse(json_get(given, "enabled")),
		.records_per_hour =
			(uint64_t)json_integer(given, "records_per_hour", DEFAULT_RECORDS_PER_HOUR),
	};
	struct error ignored;

	units_parse_size(json_string(given, "size", DEFAULT_SIZE), &settings.max_bytes, &ignored);
	return settings;
}

struct metrics_settings metrics_settings_read(const cJSON *file)
{
	const cJSON *given = json_get(file, "metrics");
	const char *listen = json_string(given, "listen", DEFAULT_LISTEN);
	struct metrics_settings settings = {.is_enabled =
						    !cJSON_IsFalse(json_get(given, "enabled"))};
	struct error ignored;

	(void)snprintf(settings.listen, sizeof(settings.listen), "%s", listen);
	(void)snprintf(settings.token_file, sizeof(settings.token_file), "%s",
		       json_string(given, "token_file", ""));
	ports_parse_endpoint(listen, &settings.address, &ignored);
	return settings;
}

void monitor_settings_describe(const struct audit_settings *audit,
			       const struct metrics_settings *metrics, cJSON *object)
{
	cJSON *of_audit = json_ensure_object(object, "audit");
	cJSON *of_metrics = json_ensure_object(object, "metrics");

	json_set_bool(of_audit, "enabled", audit->is_enabled);
	json_set_integer(of_audit, "size_bytes", (int64_t)audit->max_bytes);
	json_set_integer(of_audit, "records_per_hour", (int64_t)audit->records_per_hour);
	json_set_bool(of_metrics, "enabled", metrics->is_enabled);
	json_set_string(of_metrics, "listen", metrics->listen);
	if (*metrics->token_file)
		json_set_string(of_metrics, "token_file", metrics->token_file);
}
