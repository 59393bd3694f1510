/*
 * The methods for what zones may do and prove: rules and denials, secrets, and identities. None of
 * them gives a secret's value back.
 */
#include "agent/lifecycle/authority.h"
#include "agent/api/request.h"
#include "agent/features/identity/identity.h"
#include "agent/features/network/budgets.h"
#include "agent/features/network/ledgers.h"
#include "agent/features/network/networks.h"
#include "agent/features/network/pending.h"
#include "agent/features/network/rules.h"
#include "agent/features/secrets/grants.h"
#include "agent/features/secrets/secrets.h"
#include "agent/model/wanted_secrets.h"
#include "agent/zone/zones.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/timestamp.h"

static int allow(struct request *request, struct zone *zone, struct error *error)
{
	return authority_allow(zone, json_string(request->params, "rule", ""),
			       json_integer(request->params, "duration_ms", 0), error);
}

static int deny(struct request *request, struct zone *zone, struct error *error)
{
	return authority_deny(zone, json_string(request->params, "rule", ""),
			      json_integer(request->params, "duration_ms", 0), error);
}

static int revoke_rule(struct request *request, struct zone *zone, struct error *error)
{
	return authority_revoke(zone, json_string(request->params, "rule", ""), error);
}

static void describe_rules(const struct gateway_rules *rules, cJSON *list)
{
	for (const struct rule *rule = rules->each; rule < rules->each + rules->count; rule++) {
		cJSON *item = cJSON_CreateObject();

		json_set_string(item, "rule", rule_format(rule).text);
		json_set_string(item, "expires",
				rule->expires_ms ? timestamp_format(rule->expires_ms).text : NULL);
		cJSON_AddItemToArray(list, item);
	}
}

static int describe_network(struct request *request, struct zone *zone, struct error *error)
{
	scoped_memory struct gateway_rules *rules = memory_zeroed(sizeof(*rules));

	if (rules_load(zone, rules, error))
		return -1;
	json_set_string(request->result, "mode",
			config_has_gateway(zone->config) ? "gateway" : "none");
	json_set_integer(request->result, "revision", zone->rulings.revision);
	json_ensure_array(request->result, CONFIG_KEY(publish));
	for_each(port, zone->config->publish)
		json_append_string(json_get(request->result, CONFIG_KEY(publish)), *port);
	json_set(request->result, CONFIG_KEY(networks), networks_describe(zone->id));
	describe_rules(rules, json_ensure_array(request->result, "rules"));
	if (rules_load_refusals(zone, rules, error))
		return -1;
	describe_rules(rules, json_ensure_array(request->result, "refusals"));
	json_set(request->result, "secrets", grants_describe(zone));
	ledgers_describe_counters(zone, request->result);
	budgets_describe_damage(zone, request->result);
	return 0;
}

static int list_denials(struct request *request, struct error *error)
{
	const char *reference = json_string(request->params, "zone", NULL);
	scoped_memory char *id = reference ? zones_find_id(reference, error) : NULL;

	if (reference && !id && (error->code != ESRCH || !*reference))
		return -1;

	cJSON *denials = ledgers_list_denials(id ?: reference ?: "", json_integer(request->params, "since_ms", 0), json_ensure_array(request->result, "errors"));

	if (!denials && !id)
		return -1;
	json_set(request->result, "denials", denials ?: cJSON_CreateArray());
	return 0;
}

static int list_pending(struct request *request, struct error *error)
{
	const char *reference = json_string(request->params, "zone", NULL);
	scoped_zone struct zone *zone = reference ? zones_acquire(reference, error) : NULL;
	cJSON *list = json_ensure_array(request->result, "pending");

	if (zone)
		pending_list(zone, list);
	else if (!reference)
		pending_list_all(list);
	return reference && !zone ? -1 : 0;
}

static int set_secret(struct request *request, struct error *error)
{
	struct secret_change change = {0};

	request_decode(request, &change);
	return authority_set_secret(&change, error);
}

static int list_secrets(struct request *request, struct error *error)
{
	scoped_zone_list struct zone_list zones = zones_list();
	cJSON *secrets = secrets_list(error);

	if (!secrets)
		return -1;
	for (cJSON *about = secrets->child; about; about = about->next) {
		cJSON *holders = json_ensure_array(about, "zones");

		for (size_t i = 0; i < zones.count; i++)
			if (wanted_secrets_include(zones.items[i].zone->config,
						   json_string(about, "name", "")))
				json_append_string(holders, zones.items[i].zone->name);
	}
	json_set(request->result, "secrets", secrets);
	return 0;
}

static int remove_secret(struct request *request, struct error *error)
{
	return authority_remove_secret(json_string(request->params, "name", ""), error);
}

/* As "OpenID Connect Discovery 1.0" has it, for an issuer that logs nobody in. */
static cJSON *describe_provider(const struct keyring *ring)
{
	const char *issuer = ring->settings.issuer;
	static const char *const claims[] = {
		"iss",	   "sub",	    "aud",	    "iat",	     "exp", "jti",
		"zone_id", "kernel_digest", "image_digest", "policy_digest", NULL};
	bool has_slash = issuer[strlen(issuer) - 1] == '/';
	scoped_memory char *keys = memory_printf("%s%sjwks.json", issuer, has_slash ? "" : "/");
	cJSON *provider = cJSON_CreateObject();

	json_set_string(provider, "issuer", issuer);
	json_set_string(provider, "jwks_uri", keys);
	json_append_string(json_ensure_array(provider, "response_types_supported"), "id_token");
	json_append_string(json_ensure_array(provider, "subject_types_supported"), "public");
	json_set(provider, "id_token_signing_alg_values_supported", keyring_list_algorithms(ring));
	for (const char *const *claim = claims; *claim; claim++)
		json_append_string(json_ensure_array(provider, "claims_supported"), *claim);
	return provider;
}

static int describe_keys(struct request *request, struct error *error)
{
	scoped_keyring struct keyring *ring = identity_await_keys(false, error);

	if (!ring)
		return -1;
	json_set(request->result, "jwks", keyring_describe_jwks(ring));
	json_set_string(request->result, "bundle", ring->published.bundle);
	json_set(request->result, "spiffe_bundle", keyring_describe_bundle(ring));
	json_set(request->result, "discovery", describe_provider(ring));
	return 0;
}

static int rotate(struct request *request, struct error *error)
{
	return request_answer_text(
		request, "key_id",
		authority_rotate_keys(json_is_true(request->params, "revoke"), error));
}

static int describe_policy(struct request *request, struct zone *zone, struct error *error)
{
	return request_answer_text(request, "policy", rules_policy_text(zone, error));
}

/* clang-format off */
#define RULE_PARAM {"rule", FIELD_STRING, .is_required = true}
#define NAME_PARAM {"name", INTO(struct secret_change, name), .is_required = true, \
		    .check = words_check_secret_name}
/* clang-format on */

static const struct field allow_params[] = {
	ZONE_PARAM, RULE_PARAM, {"duration_ms", FIELD_INTEGER, .min = 1, .max = 1e13}, {0}};
static const struct field revoke_params[] = {ZONE_PARAM, RULE_PARAM, {0}};
static const struct field denials_params[] = {
	{"zone", .type = FIELD_STRING}, {"since_ms", FIELD_INTEGER, .max = UNITS_MAX}, {0}};
static const struct field pending_params[] = {{"zone", .type = FIELD_STRING}, {0}};
static const struct field remove_params[] = {NAME_PARAM, {0}};
static const struct field rotate_params[] = {{"revoke", .type = FIELD_BOOL}, {0}};

static const struct field set_params[] = {
	NAME_PARAM,
	{"value", INTO(struct secret_change, value), .is_required = true},
	{"hosts", INTO_LIST(struct secret_change, hosts)},
	{"header", INTO(struct secret_change, header), .check = grant_check_header},
	{"aws", INTO(struct secret_change, is_for_aws)},
	{"namespaces", INTO_LIST(struct secret_change, namespaces), .check = words_check_dns_name},
	{"image", INTO(struct secret_change, image), .check = words_check_image},
	{0},
};

const struct method authority_methods[] = {
	{"allow", allow_params, .call_on = allow, .is_ruling = true},
	{"deny", allow_params, .call_on = deny, .is_ruling = true},
	{"pending", pending_params, .call = list_pending, .recording = RECORD_NEVER},
	{"revoke", revoke_params, .call_on = revoke_rule, .is_ruling = true},
	{"network", zone_params, .call_on = describe_network, .recording = RECORD_NEVER},
	{"denials", denials_params, .call = list_denials, .recording = RECORD_NEVER},
	{"secret.set", set_params, .call = set_secret},
	{"secret.list", no_params, .call = list_secrets, .recording = RECORD_NEVER},
	{"secret.remove", remove_params, .call = remove_secret},
	{"identity.keys", no_params, .call = describe_keys, .recording = RECORD_NEVER},
	{"identity.policy", zone_params, .call_on = describe_policy, .recording = RECORD_NEVER},
	{"identity.rotate", rotate_params, .call = rotate},
	{0},
};
