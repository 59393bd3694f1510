#include "agent/features/secrets/grants.h"

#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/random.h>

#include "agent/features/holding.h"
#include "agent/features/network/budgets.h"
#include "agent/features/network/ledgers.h"
#include "agent/features/secrets/secrets.h"
#include "agent/features/secrets/zone_ca.h"
#include "agent/model/egress.h"
#include "agent/model/wanted_secrets.h"
#include "agent/zone/store.h"
#include "base/encoding.h"
#include "base/scope.h"
#include "base/timestamp.h"

/* The file has the zone's CA and placeholders. Only a zone whose TLS is opened has one. */
#define FILE_VERSION 1
#define PLACEHOLDER_PREFIX "alcove-placeholder-"
#define PLACEHOLDER_RANDOM_BYTES 16

static int check_bindings(const struct zone *zone, const char *name, const cJSON *about,
			  struct error *error)
{
	const char *engine = zone->config->engine.cgroup,
		   *namespace = zone->config->engine.namespace;
	const char *own = zone->image.digest;
	const char *wanted = json_string(about, "image_digest", own);

	if (strcmp(wanted, own) != 0)
		return error_set(error, EACCES,
				 "the secret %s is only for the image %s, and %s is %s", name,
				 wanted, zone->config->image, *own ? own : "not measured");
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
	for_each(secret, zone->config->wanted_secrets)
		if (check_earned(zone, secret->name, error))
			return -1;
	return 0;
}

static int add_placeholders(cJSON *placeholders, const struct zone *zone, struct error *error)
{
	char text[GRANT_PLACEHOLDER_BYTES] = PLACEHOLDER_PREFIX;
	unsigned char random[PLACEHOLDER_RANDOM_BYTES];

	for_each(secret, zone->config->wanted_secrets) {
		if (getrandom(random, sizeof(random), 0) != sizeof(random))
			return error_from_errno(error, "cannot make a placeholder");
		hex_encode(random, sizeof(random), text + strlen(PLACEHOLDER_PREFIX));
		json_set_string(placeholders, secret->name, text);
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

	return store_read_checked(zone, STORE_GRANTS_NAME, FILE_VERSION, fields, error);
}

static cJSON *make_file(const struct zone *zone, struct error *error)
{
	cJSON *stored = zone_ca_make();

	if (!add_placeholders(json_ensure_object(stored, "placeholders"), zone, error) &&
	    !store_write(zone, STORE_GRANTS_NAME, stored, FILE_VERSION, error))
		return stored;
	cJSON_Delete(stored);
	return NULL;
}

/* The zone's first AWS key goes where every SDK looks, unless the user has put another there. */
static void add_aws_variables(const struct zone *zone, const cJSON *placeholders, struct spec *spec)
{
	static const char *const variables[] = {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", NULL};

	for_each(secret, zone->config->wanted_secrets) {
		struct error ignored;
		scoped_json cJSON *about = secrets_describe(secret->name, &ignored);

		if (!json_is_true(about, "aws"))
			continue;
		for (const char *const *variable = variables; *variable; variable++)
			if (!wanted_secrets_is_variable_taken(zone->config, *variable))
				spec_add_format(spec, ALCOVE_SPEC_ENV, "%s=%s", *variable,
						json_string(placeholders, secret->name, ""));
		return;
	}
}

int grants_add_to_spec(const struct zone *zone, struct spec *spec, struct error *error)
{
	scoped_json cJSON *stored = read_file(zone, error);

	if (!stored && error->code == ENOENT) {
		if (!zone->config->wanted_secrets.count && !egress_has_request_rule(zone->config))
			return 0;
		stored = make_file(zone, error);
	}
	if (!stored)
		return -1;
	spec_add(spec, ALCOVE_SPEC_TRUST, json_string(stored, "certificate", ""));
	/* The CA's variables override the image's, and give way to the user's. */
	for_each(assignment, zone->config->process.env)
		if (spec_is_trust_variable(*assignment))
			spec_add(spec, ALCOVE_SPEC_ENV, *assignment);
	for_each(secret, zone->config->wanted_secrets)
		for_each(variable, secret->variables)
			spec_add_format(
				spec, ALCOVE_SPEC_ENV, "%s=%s", *variable,
				json_string(json_get(stored, "placeholders"), secret->name, ""));
	add_aws_variables(zone, json_get(stored, "placeholders"), spec);
	return 0;
}

static int add_to_launch(struct launch *launch, struct error *error)
{
	return start_goes_on(launch->start)
		       ? 0
		       : grants_add_to_spec(launch->zone, &launch->spec, error);
}

const struct holding grants_holding = {.acquire = add_to_launch};

int grants_ensure_ca(const struct zone *zone, struct error *error)
{
	scoped_json cJSON *stored = read_file(zone, error);

	if (stored || error->code != ENOENT)
		return stored ? 0 : -1;
	if (status_has_workload(&zone->status))
		return error_set(
			error, EBUSY,
			"zone %s started without a CA, so its requests cannot be read; stop it first, or allow the whole host",
			zone->name);
	stored = make_file(zone, error);
	return stored ? 0 : -1;
}

/* 0 for never. */
static int64_t expiry_ms(const struct zone *zone, const struct wanted_secret *secret)
{
	return secret->terms.lifetime_ms
		       ? zone_granted_ms(zone) + (int64_t)secret->terms.lifetime_ms
		       : 0;
}

static void set_use(struct grant *grant, const cJSON *about)
{
	const char *header = json_string(about, "header", NULL);

	if (json_is_true(about, "aws")) {
		grant->use = GRANT_SIGNS_FOR_AWS;
		return;
	}
	grant->use = header ? GRANT_IN_ITS_HEADER : GRANT_IN_ANY_KEY_HEADER;
	(void)snprintf(grant->header, sizeof(grant->header), "%s", header ?: "Authorization");
}

static int fill_grant(const struct zone *zone, const struct wanted_secret *secret,
		      const char *placeholder, struct grant *grant, struct error *error)
{
	scoped_json cJSON *about = earn(zone, secret->name, grant->value, error);
	scoped_memory struct gateway_rules *first_rules = memory_zeroed(sizeof(*first_rules));

	if (!about || egress_load_first(zone->config, first_rules, error))
		return -1;
	if (!*placeholder)
		return error_set(error, EIO, STORE_GRANTS_NAME " has no placeholder for %s",
				 secret->name);
	(void)snprintf(grant->name, sizeof(grant->name), "%s", secret->name);
	(void)snprintf(grant->placeholder, sizeof(grant->placeholder), "%s", placeholder);
	set_use(grant, about);
	grant->expires_ms = expiry_ms(zone, secret);
	grant->requests = secret->terms.requests;
	for (const cJSON *each = json_first(about, "hosts"); each; each = each->next)
		if (grant_add_host(grant, each->valuestring, first_rules, error))
			return -1;
	return 0;
}

int grants_load(const struct zone *zone, struct gateway_grants *grants, struct gateway_ca *ca,
		struct error *error)
{
	scoped_json cJSON *stored = read_file(zone, error);

	if (!stored)
		return error->code == ENOENT ? 0 : -1;
	if (ca) {
		(void)snprintf(ca->certificate, sizeof(ca->certificate), "%s",
			       json_string(stored, "certificate", ""));
		(void)snprintf(ca->key, sizeof(ca->key), "%s", json_string(stored, "key", ""));
	}
	for_each(secret, zone->config->wanted_secrets) {
		const char *placeholder =
			json_string(json_get(stored, "placeholders"), secret->name, "");
		struct grant *grant = &grants->each[grants->count];
		struct error failure;

		if (!fill_grant(zone, secret, placeholder, grant, &failure)) {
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
static const char *state_of(const struct zone *zone, const struct wanted_secret *secret,
			    uint64_t uses, struct error *error)
{
	scoped_json cJSON *stored = read_file(zone, error);

	if (!stored && error->code != ENOENT)
		return NULL;
	if (check_earned(zone, secret->name, error))
		return error->code == ESRCH || error->code == EACCES ? "revoked" : NULL;
	if (expiry_ms(zone, secret) && expiry_ms(zone, secret) <= timestamp_now())
		return "expired";
	return secret->terms.requests && uses >= secret->terms.requests ? "spent" : "active";
}

cJSON *grants_describe(const struct zone *zone)
{
	cJSON *list = cJSON_CreateArray();

	for_each(secret, zone->config->wanted_secrets) {
		struct error error;
		struct budget budget;
		bool is_counted = !budgets_read(zone, &budget, &error);
		uint64_t uses = is_counted ? ledgers_count_uses(budget.grants, secret->name) : 0;
		int64_t expires_ms = expiry_ms(zone, secret);
		cJSON *item = cJSON_CreateObject();
		const char *state = is_counted ? state_of(zone, secret, uses, &error) : NULL;

		json_set_string(item, "name", secret->name);
		json_set(item, "env",
			 cJSON_CreateStringArray(secret->variables.each,
						 (int)secret->variables.count));
		json_set_string(item, "state", state ?: "unreadable");
		if (!state)
			json_set_string(item, "error", error.message);
		json_set_string(item, "expires",
				expires_ms ? timestamp_format(expires_ms).text : NULL);
		json_set(item, "requests",
			 secret->terms.requests ? cJSON_CreateNumber((double)secret->terms.requests)
						: cJSON_CreateNull());
		if (is_counted)
			json_set_integer(item, "uses", (int64_t)uses);
		cJSON_AddItemToArray(list, item);
	}
	return list;
}
