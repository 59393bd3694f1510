#include "agent/features/network/rules.h"

#include "agent/features/network/networks.h"
#include "agent/model/egress.h"
#include "agent/zone/store.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/timestamp.h"

/* Once this file exists it has all the rules, and the config's no longer count. */
#define RULES_VERSION 1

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

static int add_each(struct gateway_rules *rules, const cJSON *item, struct error *error)
{
	for (struct rule rule; item; item = item->next) {
		if (rule_parse(json_string(item, "rule", ""), &rule, error))
			return -1;
		rule.expires_ms = json_integer(item, "expires_ms", 0);
		if ((!rule.expires_ms || rule.expires_ms > timestamp_now()) &&
		    egress_add(rules, &rule, error))
			return -1;
	}
	return 0;
}

static int load(const struct zone *zone, const char *name, struct gateway_rules *rules,
		struct error *error)
{
	scoped_json cJSON *stored =
		store_read_checked(zone, name, RULES_VERSION, stored_fields, error);

	rules->version = GATEWAY_PROTOCOL_VERSION;
	rules->count = 0;
	return stored ? add_each(rules, json_first(stored, "rules"), error) : -1;
}

int rules_load(const struct zone *zone, struct gateway_rules *rules, struct error *error)
{
	if (!load(zone, STORE_RULES_NAME, rules, error))
		return 0;
	return error->code == ENOENT ? egress_load_first(zone->config, rules, error) : -1;
}

int rules_load_refusals(const struct zone *zone, struct gateway_rules *rules, struct error *error)
{
	return load(zone, STORE_REFUSALS_NAME, rules, error) && error->code != ENOENT ? -1 : 0;
}

static int save(const struct zone *zone, const char *name, const struct gateway_rules *rules,
		struct error *error)
{
	scoped_json cJSON *stored = cJSON_CreateObject();

	for (uint32_t i = 0; i < rules->count; i++) {
		cJSON *item = cJSON_CreateObject();

		json_set_string(item, "rule", rule_format(&rules->each[i]).text);
		json_set_integer(item, "expires_ms", rules->each[i].expires_ms);
		cJSON_AddItemToArray(json_ensure_array(stored, "rules"), item);
	}
	return store_write(zone, name, stored, RULES_VERSION, error);
}

int rules_save(const struct zone *zone, const struct gateway_rules *rules, struct error *error)
{
	return save(zone, STORE_RULES_NAME, rules, error);
}

int rules_save_refusals(const struct zone *zone, const struct gateway_rules *rules,
			struct error *error)
{
	return save(zone, STORE_REFUSALS_NAME, rules, error);
}

char *rules_policy_text(const struct zone *zone, struct error *error)
{
	scoped_memory struct gateway_rules *rules = memory_resize(NULL, sizeof(*rules));
	scoped_json cJSON *networks = networks_names_of(zone->id);

	return rules_load(zone, rules, error) ? NULL
					      : egress_policy_text(zone->config, rules, networks);
}
