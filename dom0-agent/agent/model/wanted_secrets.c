#include "agent/model/wanted_secrets.h"

#include "agent/model/words.h"
#include "base/memory.h"
#include "base/scope.h"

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

static int parse_lifetime(const char *text, uint64_t *ms, struct error *error)
{
	if (units_parse_duration(text, ms, error))
		return -1;
	if (!*ms || *ms > MAX_LIFETIME_DAYS * MS_PER_DAY)
		return error_set(error, EINVAL,
				 "must be from 1ms to %dd; leave it out for no limit",
				 MAX_LIFETIME_DAYS);
	return 0;
}

const struct field secret_terms_fields[] = {
	{"name", INTO(struct secret_terms, name), .is_required = true,
	 .check = words_check_secret_name},
	{"env", INTO(struct secret_terms, env), .check = check_variable_name},
	{"expires_after", INTO(struct secret_terms, lifetime_ms), .parse = parse_lifetime},
	{"requests", INTO(struct secret_terms, requests), .min = 1, .max = UNITS_MAX},
	{0},
};

static char *copy_name(const char *assignment)
{
	return memory_printf("%.*s", (int)strcspn(assignment, "="), assignment);
}

int wanted_secrets_check_option(const char *text, struct error *error)
{
	scoped_memory char *name = copy_name(text);
	const char *sign = strchr(text, '=');

	if (words_check_secret_name(name, error))
		return -1;
	return sign ? check_variable_name(sign + 1, error) : 0;
}

static struct wanted_secret *find(const struct zone_config *config, const char *name)
{
	for (size_t i = 0; i < config->wanted_secrets.count; i++)
		if (!strcmp(config->wanted_secrets.each[i].name, name))
			return &config->wanted_secrets.each[i];
	return NULL;
}

bool wanted_secrets_include(const struct zone_config *config, const char *name)
{
	return find(config, name);
}

static struct wanted_secret *find_or_add(struct zone_config *config, const char *assignment)
{
	scoped_memory char *name = copy_name(assignment);
	struct wanted_secret *secret = find(config, name);

	if (secret)
		return secret;
	secret = &config->wanted_secrets.each[config->wanted_secrets.count++];
	secret->name = copy_name(name);
	return secret;
}

static void add_variable(struct wanted_secret *secret, const char *variable)
{
	for_each(other, secret->variables)
		if (!strcmp(*other, variable))
			return;
	secret->variables.each = memory_resize(secret->variables.each,
					       (secret->variables.count + 1) * sizeof(char *));
	secret->variables.each[secret->variables.count++] = variable;
}

/* It stops one past the limit, which is enough for the check. */
void wanted_secrets_gather(struct zone_config *config)
{
	if (!config->secrets.count && !config->policy.secrets.count)
		return;
	config->wanted_secrets.each =
		memory_zeroed((GATEWAY_MAX_GRANTS + 1) * sizeof(struct wanted_secret));
	for_each(terms, config->policy.secrets) {
		if (config->wanted_secrets.count > GATEWAY_MAX_GRANTS)
			return;

		struct wanted_secret *secret = find_or_add(config, terms->name);

		secret->terms = *terms;
		if (terms->env)
			add_variable(secret, terms->env);
	}
	for_each(option, config->secrets) {
		const char *sign = strchr(*option, '=');

		if (config->wanted_secrets.count <= GATEWAY_MAX_GRANTS)
			add_variable(find_or_add(config, *option), sign ? sign + 1 : *option);
	}
	for_each(secret, config->wanted_secrets)
		if (!secret->variables.count)
			add_variable(find(config, secret->name), secret->name);
}

void wanted_secrets_free(struct zone_config *config)
{
	for_each(secret, config->wanted_secrets) {
		free(secret->name);
		free(secret->variables.each);
	}
	free(config->wanted_secrets.each);
}

bool wanted_secrets_is_variable_taken(const struct zone_config *config, const char *name)
{
	for_each(assignment, config->process.env)
		if (strcspn(*assignment, "=") == strlen(name) &&
		    !strncmp(*assignment, name, strlen(name)))
			return true;
	for_each(secret, config->wanted_secrets)
		for_each(variable, secret->variables)
			if (!strcmp(*variable, name))
				return true;
	return false;
}

static int check_variables_once(const struct zone_config *config, struct error *error)
{
	scoped_json cJSON *taken = cJSON_CreateArray();

	for_each(assignment, config->process.env) {
		scoped_memory char *name = copy_name(*assignment);

		json_append_string(taken, name);
	}
	for_each(secret, config->wanted_secrets)
		for_each(variable, secret->variables) {
			if (json_has_string(taken->child, *variable))
				return error_set(
					error, EINVAL,
					"the variable %s is set twice; drop one, or write --secret %s=OTHER_NAME",
					*variable, secret->name);
			json_append_string(taken, *variable);
		}
	return 0;
}

int wanted_secrets_check(const struct zone_config *config, struct error *error)
{
	if (!config->wanted_secrets.count)
		return 0;
	if (config->wanted_secrets.count > GATEWAY_MAX_GRANTS)
		return error_set(error, EINVAL, "a zone can have %d secrets at most",
				 GATEWAY_MAX_GRANTS);
	if (!config_has_gateway(config))
		return error_set(error, EINVAL,
				 "a zone with no network cannot use secrets; drop --network none");
	/* A secret has the last terms that name it. */
	for_each(terms, config->policy.secrets)
		if (find(config, terms->name)->terms.name != terms->name)
			return error_set(error, EINVAL, "policy: secrets: '%s' is given twice",
					 terms->name);
	return check_variables_once(config, error);
}
