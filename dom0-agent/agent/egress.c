#include "agent/egress.h"

#include <string.h>

#include "agent/authority_file.h"
#include "agent/store.h"
#include "agent/tripwire.h"
#include "agent/wishes.h"
#include "base/scope.h"
#include "base/timestamp.h"
#include "base/units.h"

/* Once this file exists it has all the rules, and the config's no longer count. */
#define RULES_NAME "rules.json"
#define RULES_VERSION 1
#define POLICY_VERSION 1
#define DEFAULT_CONNECTIONS 1024
#define MAX_CONNECTIONS 16384

int egress_check_rule(const char *text, struct error *error)
{
	struct rule rule;

	return rule_parse(text, &rule, error);
}

static int check_amount(const char *text, struct error *error)
{
	uint64_t bytes;

	if (units_parse_size(text, &bytes, error))
		return -1;
	return bytes ? 0
		     : error_set(error, EINVAL, "must be more than 0; leave it out for no limit");
}

static const struct field limit_fields[] = {
	{"connections", FIELD_INTEGER, .min = 1, .max = MAX_CONNECTIONS},
	{"bandwidth", FIELD_STRING, .check = check_amount},
	{"bytes_out", FIELD_STRING, .check = check_amount},
	{0},
};

const struct field egress_policy_fields[] = {
	{"version", FIELD_INTEGER, .min = POLICY_VERSION, .max = POLICY_VERSION},
	{"allow", FIELD_STRING, FIELD_LIST, .check = egress_check_rule},
	{"limits", FIELD_OBJECT, .members = limit_fields},
	{"secrets", FIELD_OBJECT, FIELD_LIST, .members = wishes_policy_fields},
	{"allow_own_keys", .type = FIELD_BOOL},
	{"on_denials", FIELD_OBJECT, .members = tripwire_policy_fields},
	{0},
};

static const struct field stored_rule_fields[] = {
	{"rule", FIELD_STRING, .is_required = true, .check = egress_check_rule},
	{"expires_ms", FIELD_INTEGER, .is_required = true, .max = UNITS_MAX},
	{0},
};

static const struct field stored_fields[] = {
	{"version", FIELD_INTEGER, .max = RULES_VERSION},
	{"rules", FIELD_OBJECT, FIELD_LIST, .members = stored_rule_fields},
	{0},
};

bool egress_has_gateway(const cJSON *config)
{
	return !strcmp(json_string(config, "network", "gateway"), "gateway");
}

static bool has_request_rule(const cJSON *item)
{
	struct error ignored;

	for (struct rule rule; item; item = item->next)
		if (!rule_parse(item->valuestring, &rule, &ignored) && rule.method[0])
			return true;
	return false;
}

bool egress_has_request_rule(const cJSON *config)
{
	return has_request_rule(json_first(config, "allow")) ||
	       has_request_rule(json_first(json_get(config, "policy"), "allow"));
}

int egress_check_config(const cJSON *config, struct error *error)
{
	int count = cJSON_GetArraySize(json_get(config, "allow")) +
		    cJSON_GetArraySize(json_get(json_get(config, "policy"), "allow"));

	if (count > GATEWAY_MAX_RULES)
		return error_set(error, EINVAL, "a zone can have %d rules, not %d",
				 GATEWAY_MAX_RULES, count);
	if (cJSON_GetArraySize(json_get(config, "publish")) > GATEWAY_MAX_PUBLISHED)
		return error_set(error, EINVAL, "a zone can publish %d ports at most",
				 GATEWAY_MAX_PUBLISHED);
	if (!egress_has_gateway(config) && (count || json_first(config, "publish")))
		return error_set(
			error, EINVAL,
			"a zone with no network cannot have rules or published ports; drop --network none");
	return 0;
}

struct gateway_limits egress_limits(const cJSON *config)
{
	const cJSON *given = json_get(json_get(config, "policy"), "limits");
	struct gateway_limits limits = {
		.connections = (uint64_t)json_integer(given, "connections", DEFAULT_CONNECTIONS)};
	struct error ignored;

	units_parse_size(json_string(given, "bandwidth", "0"), &limits.bytes_per_second, &ignored);
	units_parse_size(json_string(given, "bytes_out", "0"), &limits.bytes_out, &ignored);
	return limits;
}

static struct rule *find(struct gateway_rules *rules, const struct rule *rule)
{
	for (uint32_t i = 0; i < rules->count; i++)
		if (!strcmp(rule_format(&rules->each[i]).text, rule_format(rule).text))
			return &rules->each[i];
	return NULL;
}

int egress_add(struct gateway_rules *rules, const struct rule *rule, struct error *error)
{
	struct rule *old = find(rules, rule);

	if (!old && rules->count == GATEWAY_MAX_RULES)
		return error_set(error, EINVAL, "the zone has %d rules already; revoke one first",
				 GATEWAY_MAX_RULES);
	if (!old)
		rules->each[rules->count++] = *rule;
	else if (old->expires_ms && (!rule->expires_ms || rule->expires_ms > old->expires_ms))
		old->expires_ms = rule->expires_ms;
	return 0;
}

bool egress_remove(struct gateway_rules *rules, const struct rule *rule)
{
	struct rule *old = find(rules, rule);

	if (old)
		memmove(old, old + 1, (size_t)(rules->each + --rules->count - old) * sizeof(*old));
	return old;
}

/* An item is a config's string, or the stored object. */
static int add_each(struct gateway_rules *rules, const cJSON *item, struct error *error)
{
	for (struct rule rule; item; item = item->next) {
		if (rule_parse(cJSON_GetStringValue(item) ?: json_string(item, "rule", ""), &rule,
			       error))
			return -1;
		rule.expires_ms = json_integer(item, "expires_ms", 0);
		if ((!rule.expires_ms || rule.expires_ms > timestamp_now()) &&
		    egress_add(rules, &rule, error))
			return -1;
	}
	return 0;
}

int egress_load_first(const cJSON *config, struct gateway_rules *rules, struct error *error)
{
	if (add_each(rules, json_first(json_get(config, "policy"), "allow"), error))
		return -1;
	return add_each(rules, json_first(config, "allow"), error);
}

int egress_load(const struct zone *zone, struct gateway_rules *rules, struct error *error)
{
	scoped_json cJSON *stored =
		authority_file_read(zone, RULES_NAME, RULES_VERSION, stored_fields, error);

	rules->version = GATEWAY_PROTOCOL_VERSION;
	rules->count = 0;
	if (stored)
		return add_each(rules, json_first(stored, "rules"), error);
	return error->code == ENOENT ? egress_load_first(zone->config, rules, error) : -1;
}

int egress_save(const struct zone *zone, const struct gateway_rules *rules, struct error *error)
{
	scoped_json cJSON *stored = cJSON_CreateObject();

	for (uint32_t i = 0; i < rules->count; i++) {
		cJSON *item = cJSON_CreateObject();

		json_set_string(item, "rule", rule_format(&rules->each[i]).text);
		json_set_integer(item, "expires_ms", rules->each[i].expires_ms);
		cJSON_AddItemToArray(json_ensure_array(stored, "rules"), item);
	}
	return store_write(zone, RULES_NAME, stored, RULES_VERSION, error);
}
