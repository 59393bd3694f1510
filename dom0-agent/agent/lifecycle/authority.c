#include "agent/lifecycle/authority.h"

#include "agent/features/identity/identity.h"
#include "agent/features/images.h"
#include "agent/features/network/network.h"
#include "agent/features/network/rules.h"
#include "agent/features/secrets/grants.h"
#include "agent/features/secrets/secrets.h"
#include "agent/model/egress.h"
#include "agent/model/wanted_secrets.h"
#include "agent/zone/zones.h"
#include "base/memory.h"
#include "base/pattern.h"
#include "base/scope.h"
#include "base/timestamp.h"
#include "policy/aws_key.h"

/* A zone's two lists, and the rule that is to change in them. */
struct change {
	struct gateway_rules rules, refusals;
	struct rule rule;
};

static struct change *begin_change(const struct zone *zone, const char *rule_text,
				   int64_t duration_ms, struct error *error)
{
	struct change *change = memory_zeroed(sizeof(*change));

	if (!config_has_gateway(zone->config)) {
		error_set(error, EBUSY, "zone %s was created with --network none", zone->name);
	} else if (!rule_parse(rule_text, &change->rule, error) &&
		   !rules_load(zone, &change->rules, error) &&
		   !rules_load_refusals(zone, &change->refusals, error)) {
		change->rule.expires_ms = duration_ms ? timestamp_now() + duration_ms : 0;
		return change;
	}
	free(change);
	return NULL;
}

static int enforce_rules(struct zone *zone, const struct gateway_rules *rules, struct error *error)
{
	if (rules_save(zone, rules, error))
		return -1;
	/* Its token carries the digest of its rules. */
	identity_refresh(zone);
	return network_update(zone, error);
}

static int enforce_refusals(struct zone *zone, const struct gateway_rules *refusals,
			    struct error *error)
{
	return rules_save_refusals(zone, refusals, error) ?: network_update(zone, error);
}

int authority_allow(struct zone *zone, const char *rule_text, int64_t duration_ms,
		    struct error *error)
{
	scoped_memory struct change *change = begin_change(zone, rule_text, duration_ms, error);

	if (!change || egress_add(&change->rules, &change->rule, error) ||
	    (change->rule.method[0] && grants_ensure_ca(zone, error)))
		return -1;
	if (egress_remove(&change->refusals, &change->rule) &&
	    rules_save_refusals(zone, &change->refusals, error))
		return -1;
	return enforce_rules(zone, &change->rules, error);
}

int authority_deny(struct zone *zone, const char *rule_text, int64_t duration_ms,
		   struct error *error)
{
	scoped_memory struct change *change = begin_change(zone, rule_text, duration_ms, error);

	if (!change)
		return -1;
	if (!zone->config->ask_ms)
		return error_set(
			error, EBUSY,
			"zone %s has no --ask, so it is refused whatever no rule allows; 'alcove revoke' takes a rule away",
			zone->name);
	if (change->rule.method[0])
		return error_set(
			error, EINVAL,
			"only connections are asked about; give a host, and no method or path");
	if (egress_remove(&change->rules, &change->rule))
		return error_set(error, EBUSY,
				 "zone %s has the rule %s; 'alcove revoke' takes it away",
				 zone->name, rule_format(&change->rule).text);
	return egress_add(&change->refusals, &change->rule, error)
		       ?: enforce_refusals(zone, &change->refusals, error);
}

int authority_revoke(struct zone *zone, const char *rule_text, struct error *error)
{
	scoped_memory struct change *change = begin_change(zone, rule_text, 0, error);

	if (!change)
		return -1;
	if (egress_remove(&change->rules, &change->rule))
		return enforce_rules(zone, &change->rules, error);
	if (egress_remove(&change->refusals, &change->rule))
		return enforce_refusals(zone, &change->refusals, error);
	return error_set(error, ESRCH,
			 "zone %s has no rule %s; 'alcove network %s' lists its rules", zone->name,
			 rule_format(&change->rule).text, zone->name);
}

static int refuse_no_hosts(struct error *error)
{
	return error_set(error, EINVAL, "say which hosts may see it, with --host");
}

static int begin_bindings(cJSON *about, const struct secret_change *change, struct error *error)
{
	cJSON *hosts = json_ensure_array(about, "hosts");
	struct grant grant = {0};

	json_set_string(about, "header", NULL);
	json_set(about, "aws", cJSON_CreateFalse());
	json_set_string(about, "image_digest", NULL);
	for_each(text, change->hosts)
		if (grant_add_host(&grant, *text, NULL, error))
			return -1;
	for (struct rule *each = grant.hosts; each < grant.hosts + grant.host_count; each++) {
		if (each->port == HTTPS_PORT)
			each->port = 0;
		json_append_string(hosts, rule_format(each).text);
	}
	return grant.host_count ? 0 : refuse_no_hosts(error);
}

/* To the digest that a name has now, so that whoever moves the name later gains nothing. */
static int bind_to_image(cJSON *about, const char *name, struct error *error)
{

	if (!name)
		return 0;
	if (pattern_matches("^sha256:[0-9a-f]{64}$", name)) {
		json_set_string(about, "image_digest", name);
		return 0;
	}

	scoped_json cJSON *image = images_acquire(name, PULL_NEVER, NULL, error);

	if (!image)
		return -1;
	images_release();
	json_set_string(about, "image_digest", json_string(image, "digest", ""));
	return 0;
}

/* A new value keeps the secret's way of use, unless an option or an AWS id shows another. */
static int choose_use(cJSON *about, const struct secret_change *change, struct error *error)
{
	struct error ignored;
	scoped_json cJSON *old =
		change->hosts.each ? NULL : secrets_describe(change->name, &ignored);
	scoped_aws_key struct aws_key key = {0};
	bool was_for_aws = json_is_true(old, "aws");

	if (change->header && change->is_for_aws)
		return error_set(error, EINVAL, "an AWS key signs, and goes into no header");
	if (change->header) {
		json_set_string(about, "header", change->header);
		json_set(about, "aws", cJSON_CreateFalse());
	} else if (change->is_for_aws || was_for_aws ||
		   (!json_string(old, "header", NULL) && aws_key_is_evident(change->value))) {
		if (!aws_key_parse(change->value, &key))
			return error_set(
				error, EINVAL,
				"an AWS key must be ID:SECRET, or ID:SECRET:SESSION_TOKEN");
		json_set_string(about, "header", NULL);
		json_set(about, "aws", cJSON_CreateTrue());
	}
	return 0;
}

/* A gateway that starts meanwhile reads the secret afresh. One failure does not spare the rest. */
static int update_holders(const char *name, struct error *error)
{
	scoped_zone_list struct zone_list list = zones_list();
	struct error failure;
	int result = 0;

	for (size_t i = 0; i < list.count; i++) {
		struct zone *zone = list.items[i].zone;

		if (zone->config_state != CONFIG_GUESSED &&
		    !wanted_secrets_include(zone->config, name))
			continue;
		pthread_mutex_lock(&zone->lock);
		if (!zone->is_removed && network_update(zone, &failure) && !result)
			result = error_set(error, EIO, "it is changed, but %s", failure.message);
		pthread_mutex_unlock(&zone->lock);
	}
	return result;
}

int authority_set_secret(const struct secret_change *change, struct error *error)
{
	scoped_json cJSON *about = cJSON_CreateObject();
	bool is_anew = change->hosts.each;

	json_set_string(about, "name", change->name);
	if ((is_anew && begin_bindings(about, change, error)) ||
	    grant_check_value(change->value, strlen(change->value), error) ||
	    bind_to_image(about, change->image, error) || choose_use(about, change, error))
		return -1;
	if (change->namespaces.each)
		json_set(about, "namespaces",
			 cJSON_CreateStringArray(change->namespaces.each,
						 (int)change->namespaces.count));
	json_set_string(about, "updated", timestamp_format(timestamp_now()).text);
	if (!(is_anew ? secrets_store : secrets_amend)(about, change->value, error))
		return update_holders(change->name, error);
	return error->code == ESRCH ? refuse_no_hosts(error) : -1;
}

int authority_remove_secret(const char *name, struct error *error)
{
	struct error ignored;

	if (!secrets_remove(name, error))
		return update_holders(name, error);
	/* Its file may be gone even so. */
	update_holders(name, &ignored);
	return -1;
}

static char *replace_keys(bool is_revoking, struct error *error)
{
	scoped_keyring struct keyring *ring = identity_await_keys(true, error);

	if (!ring || keyring_rotate(ring, is_revoking, timestamp_now() / 1000, error))
		return NULL;
	return memory_printf("%s", keyring_signer(ring)->id);
}

char *authority_rotate_keys(bool is_revoking, struct error *error)
{
	char *id = replace_keys(is_revoking, error);

	if (id)
		zones_visit(identity_refresh);
	return id;
}
