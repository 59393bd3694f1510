#include "agent/wishes.h"

#include <string.h>

#include "agent/egress.h"
#include "agent/secrets.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/units.h"
#include "protocol/gateway.h"

#define MAX_LIFETIME_DAYS 36500
#define MS_PER_DAY 86400000ULL

static int check_variable_name(const char *name, struct error *error)
{
	const char *end = name;

	while (*end > ' ' && *end <= '~' && *end != '=')
		end++;
	if (end == name || *end)
		return error_set(error, EINVAL, "'%.64s' is not the name of a variable", name);
	return 0;
}

static int check_lifetime(const char *text, struct error *error)
{
	uint64_t milliseconds;

	if (units_parse_duration(text, &milliseconds, error))
		return -1;
	if (!milliseconds || milliseconds > MAX_LIFETIME_DAYS * MS_PER_DAY)
		return error_set(error, EINVAL,
				 "must be from 1ms to %dd; leave it out for no limit",
				 MAX_LIFETIME_DAYS);
	return 0;
}

const struct field wishes_policy_fields[] = {
	{"name", FIELD_STRING, .is_required = true, .check = secrets_check_name},
	{"env", FIELD_STRING, .check = check_variable_name},
	{"expires_after", FIELD_STRING, .check = check_lifetime},
	{"requests", FIELD_INTEGER, .min = 1, .max = UNITS_MAX},
	{0},
};

static char *copy_name(const char *assignment)
{
	return memory_printf("%.*s", (int)strcspn(assignment, "="), assignment);
}

int wishes_check_option(const char *text, struct error *error)
{
	scoped_memory char *name = copy_name(text);
	const char *sign = strchr(text, '=');

	if (secrets_check_name(name, error))
		return -1;
	return sign ? check_variable_name(sign + 1, error) : 0;
}

static void add_variable(cJSON *wish, const char *variable)
{
	if (variable && !json_has_string(json_first(wish, "env"), variable))
		json_append_string(json_ensure_array(wish, "env"), variable);
}

cJSON *wishes_list(const cJSON *config)
{
	cJSON *wishes = cJSON_CreateObject();

	for (const cJSON *terms = json_first(json_get(config, "policy"), "secrets"); terms;
	     terms = terms->next) {
		cJSON *wish = json_ensure_object(wishes, json_string(terms, "name", ""));

		json_set(wish, "terms", cJSON_Duplicate(terms, true));
		add_variable(wish, json_string(terms, "env", NULL));
	}
	for (const cJSON *option = json_first(config, "secrets"); option; option = option->next) {
		scoped_memory char *name = copy_name(option->valuestring);
		const char *sign = strchr(option->valuestring, '=');

		add_variable(json_ensure_object(wishes, name), sign ? sign + 1 : name);
	}
	for (cJSON *wish = wishes->child; wish; wish = wish->next)
		if (!json_get(wish, "env"))
			add_variable(wish, wish->string);
	return wishes;
}

static int check_terms_once(const cJSON *terms, struct error *error)
{
	for (; terms; terms = terms->next)
		for (const cJSON *other = terms->next; other; other = other->next)
			if (cJSON_Compare(json_get(terms, "name"), json_get(other, "name"), true))
				return error_set(error, EINVAL,
						 "policy: secrets: '%s' is given twice",
						 json_string(terms, "name", ""));
	return 0;
}

static int check_variables_once(const cJSON *config, const cJSON *wish, struct error *error)
{
	scoped_json cJSON *taken = cJSON_CreateArray();

	for (const cJSON *each = json_first(config, "env"); each; each = each->next) {
		scoped_memory char *name = copy_name(each->valuestring);

		json_append_string(taken, name);
	}
	for (; wish; wish = wish->next)
		for (const cJSON *each = json_first(wish, "env"); each; each = each->next) {
			if (json_has_string(taken->child, each->valuestring))
				return error_set(
					error, EINVAL,
					"the variable %s is set twice; drop one, or write --secret %s=OTHER_NAME",
					each->valuestring, wish->string);
			json_append_string(taken, each->valuestring);
		}
	return 0;
}

int wishes_check_config(const cJSON *config, struct error *error)
{
	scoped_json cJSON *wishes = wishes_list(config);

	if (!wishes->child)
		return 0;
	if (cJSON_GetArraySize(wishes) > GATEWAY_MAX_GRANTS)
		return error_set(error, EINVAL, "a zone can have %d secrets at most",
				 GATEWAY_MAX_GRANTS);
	if (!egress_has_gateway(config))
		return error_set(error, EINVAL,
				 "a zone with no network cannot use secrets; drop --network none");
	if (check_terms_once(json_first(json_get(config, "policy"), "secrets"), error))
		return -1;
	return check_variables_once(config, wishes->child, error);
}

cJSON *wishes_list_names(const cJSON *config)
{
	scoped_json cJSON *wishes = wishes_list(config);
	cJSON *names = cJSON_CreateArray();

	for (const cJSON *wish = wishes->child; wish; wish = wish->next)
		json_append_string(names, wish->string);
	return names;
}

bool wishes_include(const cJSON *config, const char *secret)
{
	scoped_json cJSON *wishes = wishes_list(config);

	return json_get(wishes, secret);
}
