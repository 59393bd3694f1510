#include "agent/config.h"

#include <alcove/hypercall.h>
#include <arpa/inet.h>
#include <ctype.h>
#include <limits.h>
#include <string.h>
#include <strings.h>

#include "agent/docker_profile.h"
#include "agent/egress.h"
#include "agent/identity/issue.h"
#include "agent/mounts.h"
#include "agent/ports.h"
#include "agent/rates.h"
#include "agent/wishes.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/units.h"
#include "policy/names.h"
#include "protocol/blank_disk.h"

#define DEFAULT_MEMORY_BYTES (512 * MIB)
#define MIN_MEMORY_BYTES (6 * MIB) /* Docker's; a zone needs more than that to boot */
#define MAX_DNS_NAME_LENGTH 253
#define MAX_PIDS (1 << 22)

static int check_word(const char *word, size_t max_length, struct error *error)
{
	size_t length = 0;

	while (isalnum((unsigned char)word[length]) ||
	       (length && word[length] && strchr("_.-", word[length])))
		length++;
	if (!length || word[length] || length > max_length)
		return error_set(
			error, EINVAL,
			"'%.140s' must be a letter or digit, then letters, digits, '_', '.' or '-', at most %zu in all",
			word, max_length);
	return 0;
}

int config_check_name(const char *name, struct error *error)
{
	return check_word(name, CONFIG_MAX_NAME_LENGTH, error);
}

int config_check_dns_name(const char *name, struct error *error)
{
	return check_word(name, MAX_DNS_NAME_LENGTH, error);
}

static int check_hostname(const char *name, struct error *error)
{
	return check_word(name, HOST_NAME_MAX, error);
}

/* It becomes an argument of alcove-image. */
int config_check_image(const char *name, struct error *error)
{
	if (!*name || *name == '-')
		return error_set(error, EINVAL, "'%.64s' is not an image's name", name);
	return 0;
}

int config_check_variable(const char *variable, struct error *error)
{
	if (*variable == '=' || !strchr(variable, '='))
		return error_set(error, EINVAL, "'%.64s' is not NAME=VALUE", variable);
	return 0;
}

int config_check_workdir(const char *path, struct error *error)
{
	if (*path && *path != '/')
		return error_set(error, EINVAL, "'%.200s' must be an absolute path", path);
	return 0;
}

static int check_absolute(const char *path, struct error *error)
{
	if (*path != '/' || !path[1] || path[1] == ':')
		return error_set(error, EINVAL, "'%.200s' must be an absolute path below /", path);
	return 0;
}

int config_check_signal(const char *name, struct error *error)
{
	return names_signal(name, error) < 0 ? -1 : 0;
}

static int check_capability(const char *name, struct error *error)
{
	return names_capability(name, error) ? 0 : -1;
}

int config_check_sysctl(const char *name, struct error *error)
{
	if (!isalpha((unsigned char)*name) || strchr(name, '=') || strstr(name, ".."))
		return error_set(error, EINVAL, "'%.64s' is not a name like net.core.somaxconn",
				 name);
	return 0;
}

char *config_hosts_line(const char *entry, struct error *error)
{
	size_t length = strcspn(entry, strchr(entry, '=') ? "=" : ":");
	const char *rest = entry + length + (entry[length] != '\0');
	bool has_brackets = *rest == '[' && rest[strlen(rest) - 1] == ']';
	scoped_memory char *name = memory_printf("%.*s", (int)length, entry);
	scoped_memory char *address =
		memory_printf("%.*s", (int)strlen(rest) - 2 * has_brackets, rest + has_brackets);
	struct in6_addr parsed;

	if (inet_pton(AF_INET, address, &parsed) != 1 &&
	    inet_pton(AF_INET6, address, &parsed) != 1) {
		error_set(error, EINVAL, "'%.300s' is not NAME:ADDRESS with an IP address", entry);
		return NULL;
	}
	if (config_check_dns_name(name, error))
		return NULL;
	return memory_printf("%s\t%s", address, name);
}

static int check_host(const char *entry, struct error *error)
{
	scoped_memory char *line = config_hosts_line(entry, error);

	return line ? 0 : -1;
}

static const char *const isolation_levels[] = {"shared", "dedicated", NULL};
static const char *const restart_policies[] = {"no", "always", "unless-stopped", "on-failure",
					       NULL};
static const char *const network_modes[] = {"gateway", "none", "engine", NULL};
static const char *const seccomp_modes[] = {"builtin", "unconfined", NULL};
static const char *const pull_policies[] = {"missing", "always", "never", NULL};

static const struct field ulimit_fields[] = {
	{"soft", FIELD_INTEGER, .is_required = true, .min = -1, .max = UNITS_MAX},
	{"hard", FIELD_INTEGER, .is_required = true, .min = -1, .max = UNITS_MAX},
	{0},
};

static const struct field engine_fields[] = {
	{"cgroup", FIELD_STRING, .is_required = true, .check = check_absolute},
	{"has_host_tree", .type = FIELD_BOOL},
	{"namespace", FIELD_STRING, .check = config_check_dns_name},
	{"pod", FIELD_STRING, .check = config_check_dns_name},
	{0},
};

static const struct field fields[] = {
	{"image", FIELD_STRING, .is_required = true, .check = config_check_image},
	{"pull", FIELD_STRING, .choices = pull_policies},
	{"name", FIELD_STRING, .check = config_check_name},
	{"labels", FIELD_STRING, .shape = FIELD_MAP},

	{"entrypoint", FIELD_STRING, .shape = FIELD_LIST},
	{"command", FIELD_STRING, .shape = FIELD_LIST},
	{"env", FIELD_STRING, FIELD_LIST, .check = config_check_variable},
	{"user", .type = FIELD_STRING},
	{"workdir", FIELD_STRING, .check = config_check_workdir},
	{"interactive", .type = FIELD_BOOL},
	{"tty", .type = FIELD_BOOL},
	{"init", .type = FIELD_BOOL},

	{"hostname", FIELD_STRING, .check = check_hostname},
	{"extra_hosts", FIELD_STRING, FIELD_LIST, .check = check_host},
	{"read_only", .type = FIELD_BOOL},
	{"tmpfs", FIELD_STRING, FIELD_LIST, .check = check_absolute},
	{"mounts", FIELD_OBJECT, FIELD_LIST, .members = mounts_fields},
	{"shm_bytes", FIELD_INTEGER, .min = 1, .max = UNITS_MAX},
	{"ulimits", FIELD_OBJECT, FIELD_MAP, .members = ulimit_fields},
	{"sysctls", FIELD_STRING, FIELD_MAP, .check = config_check_sysctl},
	{"cap_add", FIELD_STRING, FIELD_LIST, .check = check_capability},
	{"cap_drop", FIELD_STRING, FIELD_LIST, .check = check_capability},
	{"privileged", .type = FIELD_BOOL},
	{"seccomp", FIELD_STRING, .choices = seccomp_modes},
	{"seccomp_profile", .type = FIELD_OBJECT},
	{"no_new_privileges", .type = FIELD_BOOL},
	{"pids_limit", FIELD_INTEGER, .min = -1, .max = MAX_PIDS},

	{"cpus", FIELD_NUMBER, .min = 0.01, .max = ALCOVE_MAX_VCPUS},
	{"memory_bytes", FIELD_INTEGER, .min = 0, .max = UNITS_MAX},
	{"disk_bytes", FIELD_INTEGER, .min = 0, .max = UNITS_MAX},
	{"timeout_ms", FIELD_INTEGER, .min = 0, .max = UNITS_MAX},
	{"rates", FIELD_OBJECT, .members = rates_fields},
	{"kernel", FIELD_STRING, .check = check_absolute},
	{"cold", .type = FIELD_BOOL},
	{"network", FIELD_STRING, .choices = network_modes},
	{"allow", FIELD_STRING, FIELD_LIST, .check = egress_check_rule},
	{"secrets", FIELD_STRING, FIELD_LIST, .check = wishes_check_option},
	{"policy", FIELD_OBJECT, .members = egress_policy_fields},
	{"publish", FIELD_STRING, FIELD_LIST, .check = ports_check},
	{"isolation", FIELD_STRING, .choices = isolation_levels},
	{"audiences", FIELD_STRING, FIELD_LIST, .check = identity_settings_check_audience},

	{"engine", FIELD_OBJECT, .members = engine_fields},
	{"auto_remove", .type = FIELD_BOOL},
	{"restart", FIELD_STRING, .choices = restart_policies},
	{"max_restarts", FIELD_INTEGER, .min = 0, .max = UNITS_MAX},
	{"stop_signal", FIELD_STRING, .check = config_check_signal},
	{"stop_timeout", FIELD_INTEGER, .min = -1, .max = CONFIG_MAX_STOP_SECONDS},
	{0},
};

static int check_ulimits(const cJSON *config, struct error *error)
{
	for (const cJSON *limit = json_first(config, "ulimits"); limit; limit = limit->next) {
		if (names_rlimit(limit->string, error) < 0)
			return error_wrap(error, "ulimits");
		/* -1, for unlimited, becomes the largest. */
		if ((uint64_t)json_integer(limit, "soft", 0) >
		    (uint64_t)json_integer(limit, "hard", 0))
			return error_set(error, EINVAL,
					 "ulimits: the soft limit of %s is above its hard limit",
					 limit->string);
	}
	return 0;
}

static int check_sizes(const cJSON *config, struct error *error)
{
	uint64_t memory_bytes = config_size(config).memory_bytes;
	uint64_t disk_bytes = (uint64_t)json_integer(config, "disk_bytes", BLANK_DISK_MIN_BYTES);

	if (memory_bytes < MIN_MEMORY_BYTES)
		return error_set(error, EINVAL,
				 "%s is too little memory; give the zone 64m or more",
				 units_format_size(memory_bytes).text);
	if (disk_bytes < BLANK_DISK_MIN_BYTES || disk_bytes > BLANK_DISK_MAX_BYTES)
		return error_set(error, EINVAL, "a zone's disk must be from %s to %s, not %s",
				 units_format_size(BLANK_DISK_MIN_BYTES).text,
				 units_format_size(BLANK_DISK_MAX_BYTES).text,
				 units_format_size(disk_bytes).text);
	return 0;
}

static int check_restart(const cJSON *config, struct error *error)
{
	const char *policy = json_string(config, "restart", "no");

	if (json_is_true(config, "auto_remove") && strcmp(policy, "no") != 0)
		return error_set(
			error, EINVAL,
			"a zone cannot both be removed and restart when it ends; drop --rm or --restart");
	if (json_get(config, "max_restarts") && strcmp(policy, "on-failure") != 0)
		return error_set(error, EINVAL, "only the restart policy on-failure takes a count");
	return 0;
}

static int check_seccomp(const cJSON *config, struct error *error)
{
	const cJSON *profile = json_get(config, "seccomp_profile");
	__attribute__((cleanup(spec_free))) struct spec trial = {0};

	if (profile && json_get(config, "seccomp"))
		return error_set(error, EINVAL, "give either 'seccomp' or 'seccomp_profile'");
	return profile ? docker_profile_add(profile, config_capabilities(config), &trial, error)
		       : 0;
}

static int check_audiences(const cJSON *config, struct error *error)
{
	if (json_first(config, "audiences") &&
	    issue_check_audiences(json_get(config, "audiences"), error))
		return error_wrap(error, "audiences");
	return 0;
}

int config_check(const cJSON *config, struct error *error)
{
	if (schema_check(config, fields, error) || check_ulimits(config, error) ||
	    check_sizes(config, error) || egress_check_config(config, error) ||
	    wishes_check_config(config, error) || mounts_check(config, error) ||
	    check_seccomp(config, error) || check_audiences(config, error))
		return -1;
	return check_restart(config, error);
}

struct zone_size config_size(const cJSON *config)
{
	struct zone_size size = {
		.cpus = json_number(config, "cpus", 1),
		.memory_bytes =
			(uint64_t)json_integer(config, "memory_bytes", DEFAULT_MEMORY_BYTES),
	};

	size.vcpus = (uint32_t)size.cpus;
	size.vcpus += size.vcpus < size.cpus;
	return size;
}

/* The bits of the capabilities that are named one by one; all has those of "ALL". */
static uint64_t named_capabilities(const cJSON *name, uint64_t *all)
{
	struct error ignored;
	uint64_t named = 0;

	for (*all = 0; name; name = name->next)
		*(strcasecmp(name->valuestring, "ALL") != 0 ? &named : all) |=
			names_capability(name->valuestring, &ignored);
	return named;
}

/* As in Docker: "ALL" sets the starting point, and otherwise an addition beats a drop. */
uint64_t config_capabilities(const cJSON *config)
{
	uint64_t all_added, all_dropped;
	uint64_t added = named_capabilities(json_first(config, "cap_add"), &all_added);
	uint64_t dropped = named_capabilities(json_first(config, "cap_drop"), &all_dropped);

	if (json_is_true(config, "privileged"))
		return UINT64_MAX;
	if (all_added)
		return all_added & ~dropped;
	return (ALCOVE_DEFAULT_CAPABILITIES & ~all_dropped & ~dropped) | added;
}

const cJSON *config_engine(const cJSON *config)
{
	return json_get(config, "engine");
}
