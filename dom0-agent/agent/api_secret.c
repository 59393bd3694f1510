/* The methods for secrets. None of them gives a value back. */
#include <string.h>

#include "agent/images.h"
#include "agent/network.h"
#include "agent/registry.h"
#include "agent/request.h"
#include "agent/secrets.h"
#include "agent/wishes.h"
#include "base/pattern.h"
#include "base/scope.h"
#include "base/timestamp.h"

#define DEFAULT_HEADER "Authorization"

static int refuse_no_hosts(struct error *error)
{
	return error_set(error, EINVAL, "say which hosts may see it, with --host");
}

static int bind_to_hosts(cJSON *about, const cJSON *given, struct error *error)
{
	struct grant grant = {0};

	if (!given)
		return refuse_no_hosts(error);
	for (; given; given = given->next)
		if (grant_add_host(&grant, given->valuestring, NULL, error))
			return -1;
	for (struct rule *each = grant.hosts; each < grant.hosts + grant.host_count; each++) {
		if (each->port == HTTPS_PORT)
			each->port = 0;
		json_append_string(json_ensure_array(about, "hosts"), rule_format(each).text);
	}
	return 0;
}

/* To the digest that a name has now, so that whoever moves the name later gains nothing. */
static int bind_to_image(cJSON *about, const struct request *request, struct error *error)
{
	const char *name = json_string(request->params, "image", NULL);

	if (!name)
		return 0;
	if (pattern_matches("^sha256:[0-9a-f]{64}$", name)) {
		json_set_string(about, "image_digest", name);
		return 0;
	}

	scoped_json cJSON *image = images_acquire(name, "never", request, error);

	if (!image)
		return -1;
	images_release();
	json_set_string(about, "image_digest", json_string(image, "digest", ""));
	return 0;
}

static int begin_bindings(cJSON *about, const cJSON *hosts, struct error *error)
{
	json_ensure_array(about, "hosts");
	json_set_string(about, "header", DEFAULT_HEADER);
	json_set_string(about, "image_digest", NULL);
	return bind_to_hosts(about, hosts, error);
}

/* A gateway that starts meanwhile reads the secret afresh. One failure does not spare the rest. */
static int update_holders(const char *name, struct error *error)
{
	scoped_zone_list struct zone_list list = registry_list();
	struct error failure;
	int result = 0;

	for (size_t i = 0; i < list.count; i++) {
		struct zone *zone = list.items[i].zone;

		if (zone->config_state != CONFIG_GUESSED && !wishes_include(zone->config, name))
			continue;
		pthread_mutex_lock(&zone->lock);
		if (!zone->is_removed && network_update(zone, &failure) && !result)
			result = error_set(error, EIO, "it is changed, but %s", failure.message);
		pthread_mutex_unlock(&zone->lock);
	}
	return result;
}

static int set(struct request *request, struct error *error)
{
	const cJSON *params = request->params;
	const char *name = json_string(params, "name", "");
	const char *value = json_string(params, "value", "");
	bool is_anew = json_get(params, "hosts");
	scoped_json cJSON *about = cJSON_CreateObject();

	json_set_string(about, "name", name);
	if ((is_anew && begin_bindings(about, json_first(params, "hosts"), error)) ||
	    grant_check_value(value, strlen(value), error) || bind_to_image(about, request, error))
		return -1;
	if (json_get(params, "header"))
		json_set_string(about, "header", json_string(params, "header", ""));
	if (json_get(params, "namespaces"))
		json_set(about, "namespaces",
			 cJSON_Duplicate(json_get(params, "namespaces"), true));
	json_set_string(about, "updated", timestamp_format(timestamp_now()).text);
	if (!(is_anew ? secrets_store : secrets_amend)(about, value, error))
		return update_holders(name, error);
	return error->code == ESRCH ? refuse_no_hosts(error) : -1;
}

static int list(struct request *request, struct error *error)
{
	scoped_zone_list struct zone_list zones = registry_list();
	cJSON *secrets = secrets_list(error);

	if (!secrets)
		return -1;
	for (cJSON *about = secrets->child; about; about = about->next) {
		cJSON *holders = json_ensure_array(about, "zones");

		for (size_t i = 0; i < zones.count; i++)
			if (wishes_include(zones.items[i].zone->config,
					   json_string(about, "name", "")))
				json_append_string(holders, zones.items[i].zone->name);
	}
	json_set(request->result, "secrets", secrets);
	return 0;
}

static int remove_secret(struct request *request, struct error *error)
{
	const char *name = json_string(request->params, "name", "");
	struct error ignored;

	if (!secrets_remove(name, error))
		return update_holders(name, error);
	/* Its file may be gone even so. */
	update_holders(name, &ignored);
	return -1;
}

/* clang-format off */
#define NAME_PARAM {"name", FIELD_STRING, .is_required = true, .check = secrets_check_name}
/* clang-format on */

static const struct field set_params[] = {
	NAME_PARAM,
	{"value", FIELD_STRING, .is_required = true},
	{"hosts", FIELD_STRING, .shape = FIELD_LIST},
	{"header", FIELD_STRING, .check = grant_check_header},
	{"namespaces", FIELD_STRING, FIELD_LIST, .check = config_check_dns_name},
	{"image", FIELD_STRING, .check = config_check_image},
	{0},
};

static const struct field remove_params[] = {NAME_PARAM, {0}};

const struct method secret_methods[] = {
	{"secret.set", set_params, .call = set},
	{"secret.list", no_params, .call = list},
	{"secret.remove", remove_params, .call = remove_secret},
	{0},
};
