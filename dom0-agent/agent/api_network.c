/* The methods that change what a zone may reach, and that say what it was denied. */
#include <string.h>

#include "agent/egress.h"
#include "agent/grants.h"
#include "agent/identity.h"
#include "agent/ledgers.h"
#include "agent/network.h"
#include "agent/registry.h"
#include "agent/request.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/timestamp.h"
#include "base/units.h"

static int change_rules(struct request *request, struct zone *zone, bool is_allowed,
			struct error *error)
{
	scoped_memory struct gateway_rules *rules = memory_zeroed(sizeof(*rules));
	int64_t duration_ms = json_integer(request->params, "duration_ms", 0);
	struct rule rule;

	if (!egress_has_gateway(zone->config))
		return error_set(error, EBUSY, "zone %s was created with --network none",
				 zone->name);
	if (rule_parse(json_string(request->params, "rule", ""), &rule, error) ||
	    egress_load(zone, rules, error))
		return -1;
	rule.expires_ms = duration_ms ? timestamp_now() + duration_ms : 0;
	if (is_allowed &&
	    (egress_add(rules, &rule, error) || (rule.method[0] && grants_ensure_ca(zone, error))))
		return -1;
	if (!is_allowed && !egress_remove(rules, &rule))
		return error_set(error, ESRCH,
				 "zone %s has no rule %s; 'alcove network %s' lists its rules",
				 zone->name, rule_format(&rule).text, zone->name);
	if (egress_save(zone, rules, error))
		return -1;
	/* Its token carries the digest of its rules. */
	identity_refresh(zone);
	return network_update(zone, error);
}

static int allow(struct request *request, struct zone *zone, struct error *error)
{
	return change_rules(request, zone, true, error);
}

static int revoke_rule(struct request *request, struct zone *zone, struct error *error)
{
	return change_rules(request, zone, false, error);
}

static int describe(struct request *request, struct zone *zone, struct error *error)
{
	scoped_memory struct gateway_rules *rules = memory_zeroed(sizeof(*rules));
	const cJSON *published = json_get(zone->config, "publish");

	if (egress_load(zone, rules, error))
		return -1;
	json_set_string(request->result, "mode",
			egress_has_gateway(zone->config) ? "gateway" : "none");
	json_set(request->result, "publish",
		 published ? cJSON_Duplicate(published, true) : cJSON_CreateArray());

	cJSON *list = json_ensure_array(request->result, "rules");

	for (const struct rule *rule = rules->each; rule < rules->each + rules->count; rule++) {
		cJSON *item = cJSON_CreateObject();

		json_set_string(item, "rule", rule_format(rule).text);
		json_set_string(item, "expires",
				rule->expires_ms ? timestamp_format(rule->expires_ms).text : NULL);
		cJSON_AddItemToArray(list, item);
	}
	json_set(request->result, "secrets", grants_describe(zone));
	ledgers_describe_counters(zone, request->result);
	return 0;
}

/* To be freed; NULL if no zone that exists is meant. */
static char *id_of(const char *reference, struct error *error)
{
	scoped_zone struct zone *zone = registry_acquire(reference, error);

	return zone ? memory_printf("%s", zone->id) : NULL;
}

static int list_denials(struct request *request, struct error *error)
{
	const char *reference = json_string(request->params, "zone", NULL);
	scoped_memory char *id = reference ? id_of(reference, error) : NULL;

	if (reference && !id && (error->code != ESRCH || !*reference))
		return -1;

	cJSON *denials = ledgers_list_denials(id ?: reference ?: "", json_integer(request->params, "since_ms", 0), json_ensure_array(request->result, "errors"));

	if (!denials && !id)
		return -1;
	json_set(request->result, "denials", denials ?: cJSON_CreateArray());
	return 0;
}

/* clang-format off */
#define RULE_PARAM {"rule", FIELD_STRING, .is_required = true}
/* clang-format on */

static const struct field allow_params[] = {
	ZONE_PARAM, RULE_PARAM, {"duration_ms", FIELD_INTEGER, .min = 1, .max = 1e13}, {0}};
static const struct field revoke_params[] = {ZONE_PARAM, RULE_PARAM, {0}};
static const struct field denials_params[] = {
	{"zone", .type = FIELD_STRING}, {"since_ms", FIELD_INTEGER, .max = UNITS_MAX}, {0}};

const struct method network_methods[] = {
	{"allow", allow_params, .call_on = allow},
	{"revoke", revoke_params, .call_on = revoke_rule},
	{"network", zone_params, .call_on = describe},
	{"denials", denials_params, .call = list_denials},
	{0},
};
