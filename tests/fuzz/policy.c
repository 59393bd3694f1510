/* The input is a --policy file, which the agent gets as a member of a zone's config. */
#include "agent/model/config.h"
#include "agent/model/egress.h"
#include "base/scope.h"
#include "fuzz.h"

/* The gateway gets each rule once, and no other. */
static void check_rules(const struct zone_config *config, const cJSON *policy)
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
static void check_limits(const struct zone_config *config, const cJSON *given)
{
	struct gateway_limits limits = config->policy.limits;

	REQUIRE(limits.connections > 0);
	REQUIRE(!json_get(given, "connections") ||
		(double)limits.connections == json_get(given, "connections")->valuedouble);
	REQUIRE(!limits.bytes_per_second == !json_get(given, "bandwidth"));
	REQUIRE(!limits.bytes_out == !json_get(given, "bytes_out"));
}

static void check_secrets(const struct zone_config *config, const cJSON *policy)
{
	REQUIRE((int)config->wanted_secrets.count ==
		cJSON_GetArraySize(json_get(policy, "secrets")));
	REQUIRE(config->wanted_secrets.count <= GATEWAY_MAX_GRANTS);
	for_each(secret, config->wanted_secrets)
		REQUIRE(strlen(secret->name) < GRANT_NAME_BYTES && !strchr(secret->name, '/'));
}

/* The config is stored, and read again when the agent restarts. */
static void check_storage(const cJSON *document)
{
	struct error error;
	scoped_memory char *text = cJSON_PrintUnformatted(document);
	scoped_json cJSON *stored = json_parse(text, &error);
	scoped_config struct zone_config *again = config_decode(stored, &error);

	REQUIRE(again && cJSON_Compare(stored, document, true));
}

FUZZ(input)
{
	scoped_memory char *text = strndup((const char *)input->bytes, input->length);
	scoped_json cJSON *document = cJSON_Parse("{\"image\": \"busybox\"}");
	struct error error = {0};
	cJSON *policy = json_parse(text, &error);

	if (policy)
		json_set(document, "policy", policy);

	scoped_config struct zone_config *config = policy ? config_decode(document, &error) : NULL;

	if (!config) {
		REQUIRE(error.code && error.message[0]);
		return;
	}
	check_rules(config, policy);
	check_limits(config, json_get(policy, "limits"));
	check_secrets(config, policy);
	check_storage(config->document);
}
