#include "image/registry/policy.h"

#include <fcntl.h>
#include <string.h>

#include "base/pattern.h"
#include "base/scope.h"
#include "base/units.h"

#define OCTET "\\.(25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
#define LOOPBACK_PATTERN "^(localhost|127" OCTET OCTET OCTET "|\\[::1\\])(:[0-9]+)?$"

static const cJSON *find_rules(const struct policy *policy, const char *host)
{
	char wanted[REGISTRY_NAME_BYTES], name[REGISTRY_NAME_BYTES];
	struct error ignored;

	if (registry_name_parse(host, wanted, &ignored))
		return NULL;
	for (const cJSON *rules = json_first(policy->settings, "registries"); rules;
	     rules = rules->next)
		if (rules->string && !registry_name_parse(rules->string, name, &ignored) &&
		    !strcmp(name, wanted))
			return rules;
	if (policy_is_loopback(wanted))
		return NULL;
	return json_get(json_get(policy->settings, "registries"), REGISTRY_OTHERS);
}

int policy_load(struct policy *policy, const char *path, const char *registry, struct error *error)
{
	*policy = (struct policy){0};
	if (path && !(policy->settings = json_read_file(AT_FDCWD, path, MIB, error)) &&
	    error->code != ENOENT)
		return -1;

	const cJSON *rules = find_rules(policy, registry);

	if (json_is_true(rules, "blocked"))
		return error_set(error, EACCES, "the registry %s is blocked in %s", registry, path);
	if (registry_name_parse(json_string(rules, "mirror", registry), policy->name, error))
		return -1;
	rules = find_rules(policy, policy->name);
	policy->host =
		strcmp(policy->name, REGISTRY_DEFAULT) ? policy->name : REGISTRY_DEFAULT_HOST;
	policy->ca_file = json_string(rules, "ca_file", NULL);
	policy->proxy = json_string(rules, "proxy", NULL);
	return 0;
}

void policy_release(struct policy *policy)
{
	cJSON_Delete(policy->settings);
}

bool policy_is_loopback(const char *host)
{
	return pattern_matches(LOOPBACK_PATTERN, host);
}

bool policy_is_insecure(const struct policy *policy, const char *host)
{
	return json_is_true(find_rules(policy, host), "insecure");
}

/* A remote registry may not aim the client at this host's own services. */
bool policy_allows_plain_http(const struct policy *policy, const char *host)
{
	return policy_is_insecure(policy, host) ||
	       (policy_is_loopback(host) && policy_is_loopback(policy->host));
}
