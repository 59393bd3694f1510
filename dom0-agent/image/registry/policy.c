#include "image/registry/policy.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/pattern.h"
#include "base/scope.h"
#include "base/units.h"

#define API_ROOT "/v2"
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

/*
 * As parseHostConfig() in containerd's core/remotes/docker/config/hosts.go: the URL's path is
 * cleaned, and gets /v2 unless it ends so or is overridden. Docker's old spelling ends in /v1/.
 */
static char *find_root(const char *url, bool is_overridden)
{
	const char *scheme_end = strstr(url, "://");
	scoped_memory char *path =
		memory_printf("%s", strchrnul(scheme_end ? scheme_end + strlen("://") : url, '/'));
	char *root = memory_zeroed(strlen(path) + sizeof(API_ROOT)), *end = root;

	path[strcspn(path, "?#")] = '\0';
	for (char *rest = path, *segment; (segment = strsep(&rest, "/"));) {
		if (!strcmp(segment, ".."))
			*(end = strrchr(root, '/') ?: root) = '\0';
		else if (*segment && strcmp(segment, ".") != 0)
			end = stpcpy(stpcpy(end, "/"), segment);
	}
	if (!is_overridden && strcmp(strrchr(root, '/') ?: "", API_ROOT) != 0)
		memcpy(strcmp(root, "/v1") ? end : root, API_ROOT, sizeof(API_ROOT));
	return root;
}

static bool has_path(const char *url)
{
	scoped_memory char *root = find_root(url, true);

	return *root;
}

int policy_load(struct policy *policy, const char *path, const char *registry,
		enum registry_use use, struct error *error)
{
	*policy = (struct policy){.is_for_push = use == REGISTRY_PUSH};
	if (path && !(policy->settings = json_read_file(AT_FDCWD, path, MIB, error)) &&
	    error->code != ENOENT)
		return -1;

	const cJSON *rules = find_rules(policy, registry);

	if (json_is_true(rules, "blocked"))
		return error_set(error, EACCES, "the registry %s is blocked in %s", registry, path);

	const char *mirror = policy->is_for_push ? NULL : json_string(rules, "mirror", NULL);
	bool is_overridden = json_is_true(rules, "override_path");

	if (registry_name_parse(mirror ?: registry, policy->name, error))
		return -1;
	if (strcmp(policy->name, registry) != 0)
		(void)snprintf(policy->origin, sizeof(policy->origin), "%s", registry);
	rules = find_rules(policy, policy->name);
	policy->root = mirror && has_path(mirror) ? find_root(mirror, is_overridden)
						  : find_root(rules ? rules->string : "",
							      json_is_true(rules, "override_path"));
	policy->host =
		strcmp(policy->name, REGISTRY_DEFAULT) ? policy->name : REGISTRY_DEFAULT_HOST;
	policy->ca_file = json_string(rules, "ca_file", NULL);
	policy->proxy = json_string(rules, "proxy", NULL);
	return 0;
}

void policy_release(struct policy *policy)
{
	cJSON_Delete(policy->settings);
	free(policy->root);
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
