#include "cli/mcp/standing.h"

#include <errno.h>
#include <string.h>

#include "base/array.h"
#include "base/timestamp.h"
#include "protocol/config_keys.h"

static const cJSON *first_of(const cJSON *standing, const char *key)
{
	return json_first(json_get(standing, "network"), key);
}

static const cJSON *setting_of(const cJSON *standing, const char *key)
{
	return json_get(json_get(json_get(standing, "zone"), "config"), key);
}

/* INT64_MAX for never. */
static int64_t expiry_of(const cJSON *rule)
{
	const char *expires = json_string(rule, "expires", NULL);

	return expires ? timestamp_parse(expires) : INT64_MAX;
}

/* Whether it still holds, and none of the others has the same under key for as long. */
static bool is_missing(const cJSON *item, const cJSON *other, const char *key)
{
	for (; other; other = other->next)
		if (cJSON_Compare(json_get(item, key), json_get(other, key), true) &&
		    expiry_of(other) >= expiry_of(item))
			return false;
	return expiry_of(item) > timestamp_now();
}

static const char *name_missing(const cJSON *item, const cJSON *others, const char *key)
{
	for (; item; item = item->next)
		if (is_missing(item, others, key))
			return json_string(item, key, "");
	return NULL;
}

static int check_state(const cJSON *now, struct error *error)
{
	const cJSON *zone = json_get(now, "zone");
	const char *state = json_string(zone, "state", "");
	/* Any command would wake such a zone. */
	bool wakes = json_integer(json_get(zone, "config"), CONFIG_KEY(idle_suspend_ms), 0);

	if (!strcmp(state, "paused") || (!strcmp(state, "suspended") && !wakes) ||
	    (!strcmp(state, "shutoff") && strcmp(json_string(zone, "reason", ""), "oom") != 0))
		return error_set(error, EPERM,
				 "the zone is %s, and only its operator can undo that", state);
	return 0;
}

static int check_limits(const cJSON *then, const cJSON *now, struct error *error)
{
	const char *const keys[] = {CONFIG_KEY(cpus), CONFIG_KEY(memory_bytes),
				    CONFIG_KEY(pids_limit), CONFIG_KEY(restart),
				    CONFIG_KEY(max_restarts)};

	for (size_t i = 0; i < ARRAY_LENGTH(keys); i++) {
		const cJSON *old = setting_of(then, keys[i]), *present = setting_of(now, keys[i]);

		if ((old || present) && !cJSON_Compare(old, present, true))
			return error_set(
				error, EPERM,
				"the operator has changed the zone's %s since the checkpoint",
				keys[i]);
	}
	return 0;
}

static int check_network(const cJSON *then, const cJSON *now, struct error *error)
{
	const char *revoked = name_missing(first_of(then, "rules"), first_of(now, "rules"), "rule");
	const char *denied =
		name_missing(first_of(now, "refusals"), first_of(then, "refusals"), "rule");
	const char *left = name_missing(first_of(then, CONFIG_KEY(networks)),
					first_of(now, CONFIG_KEY(networks)), "name");

	if (revoked)
		return error_set(error, EPERM,
				 "the checkpoint has the rule %s, which was revoked since",
				 revoked);
	if (denied)
		return error_set(error, EPERM, "the operator has denied %s since the checkpoint",
				 denied);
	if (left)
		return error_set(
			error, EPERM,
			"the checkpoint is in the network %s, from which the zone was disconnected since",
			left);
	/* A count that cannot be read may be any. */
	if (json_get(setting_of(now, CONFIG_KEY(policy)), "on_denials") &&
	    json_integer(json_get(now, "network"), "denied", 1))
		return error_set(
			error, EPERM,
			"the policy's on_denials counts this zone's denials, and a rollback would start the count anew");
	return 0;
}

int standing_check_return(const cJSON *then, const cJSON *now, struct error *error)
{
	return check_state(now, error) ?: check_limits(then, now, error) ?: check_network(then, now, error);
}

cJSON *standing_list_grants(const cJSON *then, const cJSON *now)
{
	cJSON *grants = cJSON_CreateArray();

	for (const cJSON *rule = first_of(now, "rules"); rule; rule = rule->next) {
		int64_t life_ms = expiry_of(rule) - timestamp_now();

		if (life_ms <= 0 || !is_missing(rule, first_of(then, "rules"), "rule"))
			continue;

		cJSON *params = cJSON_CreateObject();

		json_set_string(params, "rule", json_string(rule, "rule", ""));
		if (expiry_of(rule) < INT64_MAX)
			json_set_integer(params, "duration_ms", life_ms);
		cJSON_AddItemToArray(grants, params);
	}
	return grants;
}
