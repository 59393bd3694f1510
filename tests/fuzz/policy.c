/* The input is a --policy file, which the agent gets as a member of a zone's config. */
#include "agent/config.h"
#include "agent/egress.h"
#include "agent/wishes.h"
#include "base/scope.h"
#include "fuzz.h"

/* The gateway gets each rule once, and no other. */
static void check_rules(const cJSON *config, const cJSON *policy)
{
	static struct gateway_rules rules, left;
	bool has_request_rule = false;
	struct error error;
	struct rule rule;

	rules.count = 0;
	REQUIRE(!egress_load_first(config, &rules, &error));
	left.count = rules.count;
	memcpy(left.each, rules.each, rules.count * sizeof(rule));
	for (const cJSON *text = json_first(policy, "allow"); text; text = text->next) {
		REQUIRE(cJSON_IsString(text) && !rule_parse(text->valuestring, &rule, &error));
		has_request_rule |= rule.method[0];

		uint32_t count = rules.count;

		REQUIRE(!egress_add(&rules, &rule, &error) && rules.count == count);
		egress_remove(&left, &rule);
	}
	REQUIRE(!left.count && egress_has_request_rule(config) == has_request_rule);
}

/* To the gateway, 0 is no limit. */
static void check_limits(const cJSON *config, const cJSON *given)
{
	struct gateway_limits limits = egress_limits(config);

	REQUIRE(limits.connections > 0);
	REQUIRE(!json_get(given, "connections") ||
		(double)limits.connections == json_get(given, "connections")->valuedouble);
	REQUIRE(!limits.bytes_per_second == !json_get(given, "bandwidth"));
	REQUIRE(!limits.bytes_out == !json_get(given, "bytes_out"));
}

static void check_secrets(const cJSON *config, const cJSON *policy)
{
	scoped_json cJSON *names = wishes_list_names(config);

	REQUIRE(cJSON_GetArraySize(names) == cJSON_GetArraySize(json_get(policy, "secrets")));
	REQUIRE(cJSON_GetArraySize(names) <= GATEWAY_MAX_GRANTS);
	for (const cJSON *name = names->child; name; name = name->next)
		REQUIRE(strlen(name->valuestring) < GRANT_NAME_BYTES &&
			!strchr(name->valuestring, '/'));
}

/* The config is stored, and read again when the agent restarts. */
static void check_storage(const cJSON *config)
{
	struct error error;
	scoped_memory char *text = cJSON_PrintUnformatted(config);
	scoped_json cJSON *stored = json_parse(text, &error);

	REQUIRE(stored && cJSON_Compare(stored, config, true) && !config_check(stored, &error));
}

FUZZ(input)
{
	scoped_memory char *text = strndup((const char *)input->bytes, input->length);
	scoped_json cJSON *config = cJSON_Parse("{\"image\": \"busybox\"}");
	struct error error = {0};
	cJSON *policy = json_parse(text, &error);

	if (policy)
		json_set(config, "policy", policy);
	if (!policy || config_check(config, &error)) {
		REQUIRE(error.code && error.message[0]);
		return;
	}
	check_rules(config, policy);
	check_limits(config, json_get(policy, "limits"));
	check_secrets(config, policy);
	check_storage(config);
}
