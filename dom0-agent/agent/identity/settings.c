#include "agent/identity/settings.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/pattern.h"
#include "base/units.h"

#define HOUR 3600
#define DAY (24 * HOUR)
#define MIN_SECONDS 4
#define MAX_SECONDS (3650 * DAY)

static int check_text(const char *text, size_t capacity, const char *pattern, const char *advice,
		      struct error *error)
{
	if (strlen(text) >= capacity || !pattern_matches(pattern, text))
		return error_set(error, EINVAL, "'%.64s' must be %s, of at most %zu characters",
				 text, advice, capacity - 1);
	return 0;
}

static int check_trust_domain(const char *text, struct error *error)
{
	return check_text(text, IDENTITY_TEXT_BYTES, "^[a-z0-9._-]+$",
			  "a lower-case name such as example.org, without spiffe://", error);
}

static int check_issuer(const char *text, struct error *error)
{
	return check_text(text, IDENTITY_TEXT_BYTES,
			  "^https://[][A-Za-z0-9._:-]+(/[A-Za-z0-9._~%-]+)*/?$",
			  "an https:// URL with no query", error);
}

int identity_settings_check_audience(const char *text, struct error *error)
{
	return check_text(text, IDENTITY_TEXT_BYTES, "^[ -~]+$", "printable ASCII", error);
}

static int check_path(const char *text, struct error *error)
{
	return check_text(text, IDENTITY_PATH_BYTES, "^/", "an absolute path", error);
}

static int check_lifetime(const char *text, struct error *error)
{
	uint64_t ms;

	if (units_parse_duration(text, &ms, error))
		return -1;
	if (ms / 1000 < MIN_SECONDS || ms / 1000 > MAX_SECONDS)
		return error_set(error, EINVAL, "must be from %d seconds to %d days", MIN_SECONDS,
				 MAX_SECONDS / DAY);
	return 0;
}

const struct field identity_settings_fields[] = {
	{"enabled", .type = FIELD_BOOL},
	{"trust_domain", FIELD_STRING, .check = check_trust_domain},
	{"issuer", FIELD_STRING, .check = check_issuer},
	{"audience", FIELD_STRING, .check = identity_settings_check_audience},
	{"ca_file", FIELD_STRING, .check = check_path},
	{"ca_key_file", FIELD_STRING, .check = check_path},
	{"token_lifetime", FIELD_STRING, .check = check_lifetime},
	{"certificate_lifetime", FIELD_STRING, .check = check_lifetime},
	{"key_lifetime", FIELD_STRING, .check = check_lifetime},
	{0},
};

static int64_t read_seconds(const cJSON *object, const char *key)
{
	struct error ignored;
	uint64_t ms = 0;

	units_parse_duration(json_string(object, key, "0"), &ms, &ignored);
	return (int64_t)(ms / 1000);
}

#define READ_TEXT(member)                                                                          \
	(void)snprintf(settings->member, sizeof(settings->member), "%s",                           \
		       json_string(object, #member, ""))

int identity_settings_read(const cJSON *object, struct identity_settings *settings,
			   struct error *error)
{
	*settings = (struct identity_settings){
		.is_disabled = cJSON_IsFalse(json_get(object, "enabled")),
		.token_seconds = read_seconds(object, "token_lifetime"),
		.certificate_seconds = read_seconds(object, "certificate_lifetime"),
		.key_seconds = read_seconds(object, "key_lifetime"),
	};
	READ_TEXT(trust_domain);
	READ_TEXT(issuer);
	READ_TEXT(audience);
	READ_TEXT(ca_file);
	READ_TEXT(ca_key_file);

	struct identity_settings all = identity_settings_complete(settings);

	if (!*all.ca_file != !*all.ca_key_file)
		return error_set(error, EINVAL,
				 "identity: give both ca_file and ca_key_file, or neither");
	if (all.key_seconds < 2 * MAX(all.token_seconds, all.certificate_seconds))
		return error_set(
			error, EINVAL,
			"identity: key_lifetime must be at least twice token_lifetime and certificate_lifetime");
	return 0;
}

struct identity_settings identity_settings_complete(const struct identity_settings *given)
{
	const char *trust_domain = *given->trust_domain ? given->trust_domain : "alcove.internal";
	struct identity_settings all = *given;

	(void)snprintf(all.trust_domain, sizeof(all.trust_domain), "%s", trust_domain);
	if (!*all.issuer)
		(void)snprintf(all.issuer, sizeof(all.issuer), "https://%s", trust_domain);
	all.token_seconds = all.token_seconds ?: 5 * 60;
	all.certificate_seconds = all.certificate_seconds ?: HOUR;
	all.key_seconds = all.key_seconds ?: 30 * DAY;
	return all;
}

void identity_settings_describe(const struct identity_settings *settings, cJSON *description)
{
	struct identity_settings all = identity_settings_complete(settings);
	cJSON *object = json_ensure_object(description, "identity");

	json_set_bool(object, "enabled", !all.is_disabled);
	json_set_string(object, "trust_domain", all.trust_domain);
	json_set_string(object, "issuer", all.issuer);
	json_set_string(object, "audience", *all.audience ? all.audience : NULL);
	json_set_string(object, "ca_file", *all.ca_file ? all.ca_file : NULL);
	json_set_integer(object, "token_lifetime_seconds", all.token_seconds);
	json_set_integer(object, "certificate_lifetime_seconds", all.certificate_seconds);
	json_set_integer(object, "key_lifetime_seconds", all.key_seconds);
}
