#include "agent/host/settings.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/param.h>

#include "agent/model/config.h"
#include "agent/model/egress.h"
#include "agent/model/words.h"
#include "base/memory.h"
#include "base/scope.h"
#include "policy/registry_name.h"
#include "protocol/blank_disk.h"

#define SETTINGS_VERSION 1
#define SCHEME "http://"
#define MAX_TEXT_LENGTH 255
#define HOUR 3600
#define DAY (24 * HOUR)
#define MIN_SECONDS 4
#define MAX_SECONDS (3650 * DAY)

/* Above what an honest workload asks of one vCPU, and below what a fast disk gives a host. */
static const struct vmm_rates default_rates = {.disk_operations = 50000,
					       .disk_bytes = GIB,
					       .console_bytes = 256 * KIB,
					       .device_accesses = 200000};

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

static int parse_wait(const char *text, uint64_t *ms, struct error *error)
{
	if (units_parse_duration(text, ms, error))
		return -1;
	return *ms < 1000 ? error_set(error, EINVAL, "must be a second or more") : 0;
}

static int parse_lifetime(const char *text, uint64_t *seconds, struct error *error)
{
	if (units_parse_duration(text, seconds, error))
		return -1;
	*seconds /= 1000;
	if (*seconds < MIN_SECONDS || *seconds > MAX_SECONDS)
		return error_set(error, EINVAL, "must be from %d seconds to %d days", MIN_SECONDS,
				 MAX_SECONDS / DAY);
	return 0;
}

static int check_trust_domain(const char *text, struct error *error)
{
	return words_check_pattern(text, MAX_TEXT_LENGTH, "^[a-z0-9._-]+$",
				   "a lower-case name such as example.org, without spiffe://",
				   error);
}

static int check_issuer(const char *text, struct error *error)
{
	return words_check_pattern(text, MAX_TEXT_LENGTH,
				   "^https://[][A-Za-z0-9._:-]+(/[A-Za-z0-9._~%-]+)*/?$",
				   "an https:// URL with no query", error);
}

static int check_path(const char *text, struct error *error)
{
	return words_check_pattern(text, PATH_MAX - 1, "^/", "an absolute path", error);
}

static int check_listen(const char *text, struct error *error)
{
	union endpoint address;

	return egress_parse_endpoint(text, &address, error);
}

/* alcove-image reads these for itself, at each pull. */
static const struct field registry_fields[] = {
	{"insecure", .type = FIELD_BOOL},
	{"blocked", .type = FIELD_BOOL},
	{"mirror", FIELD_STRING, .check = check_registry},
	{"override_path", .type = FIELD_BOOL},
	{"ca_file", .type = FIELD_STRING},
	{"proxy", .type = FIELD_STRING},
	{0},
};

const char *const token_algorithm_names[] = {
	[TOKEN_ES256] = "ES256", [TOKEN_RS256] = "RS256", NULL};

#define IDENTITY(member) INTO(struct identity_settings, member)

static const struct field identity_fields[] = {
	{"enabled", IDENTITY(is_enabled), .default_number = true},
	{"trust_domain", IDENTITY(trust_domain), .check = check_trust_domain,
	 .default_text = "alcove.internal"},
	{"issuer", IDENTITY(issuer), .check = check_issuer},
	{"audience", IDENTITY(audience), .check = words_check_audience, .default_text = ""},
	{"ca_file", IDENTITY(ca_file), .check = check_path, .default_text = ""},
	{"ca_key_file", IDENTITY(ca_key_file), .check = check_path, .default_text = ""},
	{"token_algorithm", IDENTITY(token_algorithm), .choices = token_algorithm_names},
	{"token_lifetime", IDENTITY(token_seconds), .parse = parse_lifetime, .default_text = "5m"},
	{"certificate_lifetime", IDENTITY(certificate_seconds), .parse = parse_lifetime,
	 .default_text = "1h"},
	{"key_lifetime", IDENTITY(key_seconds), .parse = parse_lifetime, .default_text = "30d"},
	{0},
};

#define SIZE_FROM(bytes) .parse = units_parse_size, .min = (bytes), .max = TIB

static const struct field audit_fields[] = {
	{"enabled", INTO(struct audit_settings, is_enabled), .default_number = true},
	{"size", INTO(struct audit_settings, max_bytes), SIZE_FROM(MIB), .default_text = "1g"},
	{"records_per_hour", INTO(struct audit_settings, records_per_hour), .min = 1, .max = 1e7,
	 .default_number = 2000},
	{0},
};

static const struct field metrics_fields[] = {
	{"enabled", INTO(struct metrics_settings, is_enabled), .default_number = true},
	{"listen", INTO(struct metrics_settings, listen), .check = check_listen,
	 .default_text = "127.0.0.1:9464"},
	{"token_file", INTO(struct metrics_settings, token_file), .check = check_path,
	 .default_text = ""},
	{0},
};

#define SETTING(member) INTO(struct settings, member)

static const struct field fields[] = {
	{"version", FIELD_INTEGER, .min = SETTINGS_VERSION, .max = SETTINGS_VERSION},
	/* So that all zones fit once each has given its cache back, and keeps only its kernel. */
	{"memory_overcommit", SETTING(memory_overcommit), .min = 0.1, .max = 10000,
	 .default_number = 16},
	{"memory_reserve", SETTING(memory_reserve_bytes), SIZE_FROM(0), .default_text = "64m"},
	{"memory_wait", SETTING(memory_wait_ms), .parse = parse_wait, .default_text = "1m"},
	{"default_disk", SETTING(default_disk_bytes), SIZE_FROM(BLANK_DISK_MIN_BYTES),
	 .default_text = "10g"},
	{"log_size", SETTING(log_bytes), SIZE_FROM(256 * KIB), .default_text = "64m"},
	/* Above the ranges of shadow's subuids and of systemd. */
	{"first_uid", SETTING(first_uid), .min = 65536, .max = INT32_MAX - 4 * ALCOVE_MAX_ZONES,
	 .default_number = 0x70000000},
	{CONFIG_KEY(rates), SETTING(rates), .members = rates_fields},
	{"dedicated_without_cache", SETTING(accepts_shared_cache)},
	{"internal_ranges", INTO_LIST(struct settings, internal_ranges)},
	{"proxy", SETTING(proxy)},
	/* Apart from the secrets, so that a copy of the state folder gives none away. */
	{"secrets_key_file", SETTING(secrets_key_file), .check = check_file_path,
	 .default_text = "/etc/alcove/secrets.key"},
	{"identity", SETTING(identity), .members = identity_fields},
	{"audit", SETTING(audit), .members = audit_fields},
	{"metrics", SETTING(metrics), .members = metrics_fields},
	{"registries", FIELD_OBJECT, FIELD_MAP, .check = check_registry_key,
	 .members = registry_fields},
	{0},
};

static int read_ranges(struct settings *settings, struct error *error)
{
	struct gateway_site *site = &settings->site;

	if (settings->internal_ranges.count > GATEWAY_MAX_INTERNAL_RANGES)
		return error_set(error, EINVAL, "there can be %d at most",
				 GATEWAY_MAX_INTERNAL_RANGES);
	for_each(range, settings->internal_ranges)
		if (prefix_parse(*range, &site->internal[site->internal_count++], error))
			return -1;
	return 0;
}

static bool copy_part(char *to, size_t capacity, const char *start, const char *end)
{
	return (size_t)snprintf(to, capacity, "%.*s", (int)(end - start), start) < capacity;
}

/* Its errors do not repeat the text, which may hold a password. */
static int read_proxy(const char *url, struct gateway_site *site, struct error *error)
{
	scoped_memory char *copy = memory_printf(
		"%s", strncmp(url, SCHEME, strlen(SCHEME)) ? "" : url + strlen(SCHEME));
	char *at = strrchr(copy, '@'), *host = at ? at + 1 : copy, *colon = strrchr(host, ':');
	bool has_brackets = *host == '[';

	if (colon && colon[strlen(colon) - 1] == '/')
		colon[strlen(colon) - 1] = '\0';
	if (!colon || colon - host <= 2 * has_brackets ||
	    port_parse(colon + 1, &site->proxy_port, error) ||
	    !copy_part(site->proxy_host, sizeof(site->proxy_host), host + has_brackets,
		       colon - has_brackets) ||
	    !copy_part(site->proxy_credentials, sizeof(site->proxy_credentials), copy, at ?: copy))
		return error_set(error, EINVAL, "write it as " SCHEME "[USER:PASSWORD@]HOST:PORT");
	return 0;
}

static int check_identity(const struct identity_settings *identity, struct error *error)
{
	if (!*identity->ca_file != !*identity->ca_key_file)
		return error_set(error, EINVAL, "give both ca_file and ca_key_file, or neither");
	if (identity->key_seconds < 2 * MAX(identity->token_seconds, identity->certificate_seconds))
		return error_set(
			error, EINVAL,
			"key_lifetime must be at least twice token_lifetime and certificate_lifetime");
	return 0;
}

static int decode(const cJSON *document, struct settings *settings, struct error *error)
{
	struct identity_settings *identity = &settings->identity;

	if (document && schema_check(document, fields, error))
		return -1;
	schema_decode(document, fields, settings, &settings->lists);
	settings->rates = config_fill_rates(settings->rates, default_rates);
	settings->default_issuer = memory_printf("https://%s", identity->trust_domain);
	identity->issuer = identity->issuer ?: settings->default_issuer;
	if (read_ranges(settings, error))
		return error_wrap(error, "internal_ranges");
	if (settings->proxy && read_proxy(settings->proxy, &settings->site, error))
		return error_wrap(error, "proxy");
	return check_identity(identity, error) ? error_wrap(error, "identity") : 0;
}

int settings_load(const char *path, struct settings *settings, struct error *error)
{
	*settings = (struct settings){.document = json_read_file(AT_FDCWD, path, MIB, error)};
	if (decode(settings->document, settings, error))
		return error_wrap(error, "%s", path);
	return settings->document ? 0 : -1;
}

void settings_release(struct settings *settings)
{
	free(settings->default_issuer);
	cJSON_Delete(settings->document);
	schema_free_lists(&settings->lists);
	*settings = (struct settings){0};
}

static void describe_identity(const struct identity_settings *identity, cJSON *object)
{
	json_set_bool(object, "enabled", identity->is_enabled);
	json_set_string(object, "trust_domain", identity->trust_domain);
	json_set_string(object, "issuer", identity->issuer);
	json_set_string(object, "audience", *identity->audience ? identity->audience : NULL);
	json_set_string(object, "ca_file", *identity->ca_file ? identity->ca_file : NULL);
	json_set_integer(object, "token_lifetime_seconds", identity->token_seconds);
	json_set_integer(object, "certificate_lifetime_seconds", identity->certificate_seconds);
	json_set_integer(object, "key_lifetime_seconds", identity->key_seconds);
}

static void describe_monitors(const struct audit_settings *audit,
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

static cJSON *describe_rates(const struct vmm_rates *rates)
{
	cJSON *object = cJSON_CreateObject();

	json_set_integer(object, "disk_operations", (int64_t)rates->disk_operations);
	json_set_integer(object, "disk_bytes", (int64_t)rates->disk_bytes);
	json_set_integer(object, "console_bytes", (int64_t)rates->console_bytes);
	json_set_integer(object, "device_accesses", (int64_t)rates->device_accesses);
	return object;
}

cJSON *settings_describe(const struct settings *settings)
{
	cJSON *object = cJSON_CreateObject();

	json_set(object, "memory_overcommit", cJSON_CreateNumber(settings->memory_overcommit));
	json_set_integer(object, "memory_reserve_bytes", (int64_t)settings->memory_reserve_bytes);
	json_set_integer(object, "memory_wait_ms", (int64_t)settings->memory_wait_ms);
	json_set_integer(object, "default_disk_bytes", (int64_t)settings->default_disk_bytes);
	json_set_integer(object, "log_size_bytes", (int64_t)settings->log_bytes);
	json_set(object, CONFIG_KEY(rates), describe_rates(&settings->rates));
	json_set_bool(object, "dedicated_without_cache", settings->accepts_shared_cache);
	json_set_integer(object, "first_uid", (int64_t)settings->first_uid);
	json_set_string(object, "secrets_key_file", settings->secrets_key_file);
	for (uint32_t i = 0; i < settings->site.internal_count; i++)
		json_append_string(json_ensure_array(object, "internal_ranges"),
				   prefix_format(&settings->site.internal[i]).text);
	describe_identity(&settings->identity, json_ensure_object(object, "identity"));
	describe_monitors(&settings->audit, &settings->metrics, object);
	return object;
}
