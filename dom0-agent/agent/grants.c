#include "agent/grants.h"

#include <err.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>

#include "agent/authority_file.h"
#include "agent/egress.h"
#include "agent/ledgers.h"
#include "agent/secrets.h"
#include "agent/store.h"
#include "agent/wishes.h"
#include "agent/zone_ca.h"
#include "base/hex.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/timestamp.h"
#include "base/units.h"

/* The zone's CA and placeholders. Only a zone whose TLS is opened has this file. */
#define FILE_NAME "grants.json"
#define FILE_VERSION 1
#define PLACEHOLDER_PREFIX "alcove-placeholder-"
#define PLACEHOLDER_RANDOM_BYTES 16

static int check_bindings(const struct zone *zone, const char *name, const cJSON *about,
			  struct error *error)
{
	const cJSON *engine = config_engine(zone->config);
	const char *namespace = json_string(engine, "namespace", NULL);
	const char *own = json_string(zone->image, "digest", "");
	const char *wanted = json_string(about, "image_digest", own);

	if (strcmp(wanted, own) != 0)
		return error_set(error, EACCES,
				 "the secret %s is only for the image %s, and %s is %s", name,
				 wanted, json_string(zone->config, "image", ""),
				 *own ? own : "not measured");
	if (engine && !namespace)
		return error_set(error, EACCES,
				 "of an engine's containers, only Kubernetes pods get secrets");
	if (engine && !json_has_string(json_first(about, "namespaces"), namespace))
		return error_set(
			error, EACCES,
			"the secret %s is not granted to the namespace %s; set it with --namespace %s",
			name, namespace, namespace);
	return 0;
}

/* As secrets_decrypt(), with EACCES for a secret that is bound to another image or namespace. */
static cJSON *earn(const struct zone *zone, const char *name, char value[GRANT_VALUE_BYTES],
		   struct error *error)
{
	cJSON *about = secrets_decrypt(name, value, error);

	if (!about || !check_bindings(zone, name, about, error))
		return about;
	explicit_bzero(value, GRANT_VALUE_BYTES);
	cJSON_Delete(about);
	return NULL;
}

static int check_earned(const struct zone *zone, const char *name, struct error *error)
{
	char value[GRANT_VALUE_BYTES];
	scoped_json cJSON *about = earn(zone, name, value, error);

	explicit_bzero(value, sizeof(value));
	return about ? 0 : -1;
}

int grants_check_earned(const struct zone *zone, struct error *error)
{
	scoped_json cJSON *wishes = wishes_list(zone->config);

	for (const cJSON *wish = wishes->child; wish; wish = wish->next)
		if (check_earned(zone, wish->string, error))
			return -1;
	return 0;
}

static int add_placeholders(cJSON *placeholders, const cJSON *wish, struct error *error)
{
	char text[GRANT_PLACEHOLDER_BYTES] = PLACEHOLDER_PREFIX;
	unsigned char random[PLACEHOLDER_RANDOM_BYTES];

	for (; wish; wish = wish->next) {
		if (getrandom(random, sizeof(random), 0) != sizeof(random))
			return error_from_errno(error, "cannot make a placeholder");
		hex_encode(random, sizeof(random), text + strlen(PLACEHOLDER_PREFIX));
		json_set_string(placeholders, wish->string, text);
	}
	return 0;
}

static cJSON *read_file(const struct zone *zone, struct error *error)
{
	static const struct field fields[] = {
		{"version", FIELD_INTEGER, .max = FILE_VERSION},
		{"placeholders", FIELD_STRING, FIELD_MAP, .is_required = true},
		{"certificate", FIELD_STRING, .is_required = true},
		{"key", FIELD_STRING, .is_required = true},
		{0},
	};

	return authority_file_read(zone, FILE_NAME, FILE_VERSION, fields, error);
}

static cJSON *make_file(const struct zone *zone, struct error *error)
{
	scoped_json cJSON *wishes = wishes_list(zone->config);
	cJSON *stored = cJSON_CreateObject();
	struct gateway_ca ca;

	if (!zone_ca_make(zone->id, &ca, error) &&
	    !add_placeholders(json_ensure_object(stored, "placeholders"), wishes->child, error)) {
		json_set_string(stored, "certificate", ca.certificate);
		json_set_string(stored, "key", ca.key);
		if (!store_write(zone, FILE_NAME, stored, FILE_VERSION, error))
			return stored;
	}
	cJSON_Delete(stored);
	return NULL;
}

int grants_add_to_spec(const struct zone *zone, struct spec *spec, struct error *error)
{
	scoped_json cJSON *wishes = wishes_list(zone->config);
	scoped_json cJSON *stored = read_file(zone, error);

	if (!stored && error->code == ENOENT) {
		if (!wishes->child && !egress_has_request_rule(zone->config))
			return 0;
		stored = make_file(zone, error);
	}
	if (!stored)
		return -1;
	spec_add(spec, ALCOVE_SPEC_TRUST, json_string(stored, "certificate", ""));
	/* The CA's variables override the image's, and give way to the user's. */
	for (const cJSON *each = json_first(zone->config, "env"); each; each = each->next)
		if (spec_is_trust_variable(each->valuestring))
			spec_add(spec, ALCOVE_SPEC_ENV, each->valuestring);
	for (const cJSON *wish = wishes->child; wish; wish = wish->next)
		for (const cJSON *each = json_first(wish, "env"); each; each = each->next)
			spec_add_format(
				spec, ALCOVE_SPEC_ENV, "%s=%s", each->valuestring,
				json_string(json_get(stored, "placeholders"), wish->string, ""));
	return 0;
}

int grants_ensure_ca(const struct zone *zone, struct error *error)
{
	scoped_json cJSON *stored = read_file(zone, error);

	if (stored || error->code != ENOENT)
		return stored ? 0 : -1;
	if (status_is_live(&zone->status))
		return error_set(
			error, EBUSY,
			"zone %s started without a CA, so its requests cannot be read; stop it first, or allow the whole host",
			zone->name);
	stored = make_file(zone, error);
	return stored ? 0 : -1;
}

/* 0 for never. */
static int64_t expiry_ms(const struct zone *zone, const cJSON *wish)
{
	const char *text = json_string(json_get(wish, "terms"), "expires_after", NULL);
	uint64_t lifetime_ms;
	struct error ignored;

	if (!text || units_parse_duration(text, &lifetime_ms, &ignored))
		return 0;
	return zone->created_ms + (int64_t)lifetime_ms;
}

static int64_t budget(const cJSON *wish)
{
	return json_integer(json_get(wish, "terms"), "requests", 0);
}

static int fill_grant(const struct zone *zone, const cJSON *wish, const char *placeholder,
		      struct grant *grant, struct error *error)
{
	scoped_json cJSON *about = earn(zone, wish->string, grant->value, error);
	scoped_memory struct gateway_rules *first_rules = memory_zeroed(sizeof(*first_rules));

	if (!about || egress_load_first(zone->config, first_rules, error))
		return -1;
	if (!*placeholder)
		return error_set(error, EIO, FILE_NAME " has no placeholder for %s", wish->string);
	(void)snprintf(grant->name, sizeof(grant->name), "%s", wish->string);
	(void)snprintf(grant->placeholder, sizeof(grant->placeholder), "%s", placeholder);
	(void)snprintf(grant->header, sizeof(grant->header), "%s",
		       json_string(about, "header", ""));
	grant->expires_ms = expiry_ms(zone, wish);
	grant->requests = (uint64_t)budget(wish);
	for (const cJSON *each = json_first(about, "hosts"); each; each = each->next)
		if (grant_add_host(grant, each->valuestring, first_rules, error))
			return -1;
	return 0;
}

int grants_load(const struct zone *zone, struct gateway_grants *grants, struct gateway_ca *ca,
		struct error *error)
{
	scoped_json cJSON *stored = read_file(zone, error);
	scoped_json cJSON *wishes = wishes_list(zone->config);

	if (!stored)
		return error->code == ENOENT ? 0 : -1;
	if (ca) {
		(void)snprintf(ca->certificate, sizeof(ca->certificate), "%s",
			       json_string(stored, "certificate", ""));
		(void)snprintf(ca->key, sizeof(ca->key), "%s", json_string(stored, "key", ""));
	}
	for (const cJSON *wish = wishes->child; wish; wish = wish->next) {
		const char *placeholder =
			json_string(json_get(stored, "placeholders"), wish->string, "");
		struct grant *grant = &grants->each[grants->count];
		struct error failure;

		if (!fill_grant(zone, wish, placeholder, grant, &failure)) {
			grants->count++;
			continue;
		}
		explicit_bzero(grant, sizeof(*grant));
		if (failure.code != ESRCH)
			warnx("zone %s goes without a secret: %s", zone->name, failure.message);
	}
	return 0;
}

/* NULL if a file cannot be read. */
static const char *state_of(const struct zone *zone, const cJSON *wish, int64_t uses,
			    struct error *error)
{
	scoped_json cJSON *stored = read_file(zone, error);

	if (!stored && error->code != ENOENT)
		return NULL;
	if (check_earned(zone, wish->string, error))
		return error->code == ESRCH || error->code == EACCES ? "revoked" : NULL;
	if (expiry_ms(zone, wish) && expiry_ms(zone, wish) <= timestamp_now())
		return "expired";
	return budget(wish) && uses >= budget(wish) ? "spent" : "active";
}

cJSON *grants_describe(const struct zone *zone)
{
	scoped_json cJSON *wishes = wishes_list(zone->config);
	scoped_memory struct ledger *ledger = ledgers_read(zone);
	cJSON *list = cJSON_CreateArray();

	for (const cJSON *wish = wishes->child; wish; wish = wish->next) {
		int64_t uses = (int64_t)ledgers_count_uses(ledger, wish->string);
		int64_t expires_ms = expiry_ms(zone, wish);
		cJSON *item = cJSON_CreateObject();
		struct error error;
		const char *state = state_of(zone, wish, uses, &error);

		json_set_string(item, "name", wish->string);
		json_set(item, "env", cJSON_Duplicate(json_get(wish, "env"), true));
		json_set_string(item, "state", state ?: "unreadable");
		if (!state)
			json_set_string(item, "error", error.message);
		json_set_string(item, "expires",
				expires_ms ? timestamp_format(expires_ms).text : NULL);
		json_set(item, "requests",
			 budget(wish) ? cJSON_CreateNumber((double)budget(wish))
				      : cJSON_CreateNull());
		json_set_integer(item, "uses", uses);
		cJSON_AddItemToArray(list, item);
	}
	return list;
}
