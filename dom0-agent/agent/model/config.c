#include "agent/model/config.h"

#include "agent/model/egress.h"
#include "agent/model/health.h"
#include "agent/model/membership.h"
#include "agent/model/seccomp_profile.h"
#include "agent/model/wanted_secrets.h"
#include "agent/model/words.h"
#include "base/memory.h"
#include "base/scope.h"
#include "policy/hide.h"
#include "policy/names.h"
#include "protocol/blank_disk.h"

#define MIN_MEMORY_BYTES (6 * MIB) /* Docker's; a zone needs more than that to boot */
#define MAX_PIDS (1 << 22)
#define MAX_CONNECTIONS 16384
#define POLICY_VERSION 1
#define DEFAULT_NAME_ID_LENGTH 8

/* Some keys are valid only beside another, which may come later. */
#define SALVAGE_PASSES 2

static const char *const isolation_levels[] = {"shared", "dedicated", NULL};
static const char *const restart_policies[] = {"no", "always", "unless-stopped", "on-failure",
					       NULL};
static const char *const network_modes[] = {"gateway", "none", "engine", NULL};
static const char *const seccomp_modes[] = {"builtin", "unconfined", NULL};
static const char *const pull_policies[] = {"missing", "always", "never", NULL};

static const char *const denial_actions[] = {"pause", "kill", NULL};

static int parse_amount(const char *text, uint64_t *bytes, struct error *error)
{
	if (units_parse_size(text, bytes, error))
		return -1;
	return *bytes ? 0
		      : error_set(error, EINVAL, "must be more than 0; leave it out for no limit");
}

static const struct field ulimit_fields[] = {
	{"soft", INTO(struct ulimit, soft), .is_required = true, .min = -1, .max = UNITS_MAX},
	{"hard", INTO(struct ulimit, hard), .is_required = true, .min = -1, .max = UNITS_MAX},
	{0},
};

static const struct field engine_fields[] = {
	{"cgroup", INTO(struct engine_config, cgroup), .is_required = true,
	 .check = words_check_absolute},
	{"listening_pid", INTO(struct engine_config, listening_pid), .max = INT32_MAX},
	{"has_host_tree", INTO(struct engine_config, has_host_tree)},
	{"namespace", INTO(struct engine_config, namespace), .check = words_check_dns_name},
	{"pod", INTO(struct engine_config, pod), .check = words_check_dns_name},
	{0},
};

#define RATE(member) #member, INTO(struct vmm_rates, member), .default_number = CONFIG_UNSET

const struct field rates_fields[] = {
	{RATE(disk_operations), .max = UINT32_MAX},
	{RATE(disk_bytes), .parse = units_parse_size},
	{RATE(console_bytes), .parse = units_parse_size},
	{RATE(device_accesses), .max = UINT32_MAX},
	{0},
};

static const struct field limit_fields[] = {
	{"connections", INTO(struct gateway_limits, connections), .min = 1, .max = MAX_CONNECTIONS,
	 .default_number = 1024},
	{"bandwidth", INTO(struct gateway_limits, bytes_per_second), .parse = parse_amount},
	{"bytes_out", INTO(struct gateway_limits, bytes_out), .parse = parse_amount},
	{0},
};

static const struct field denial_fields[] = {
	{"count", INTO(struct denial_limit, count), .is_required = true, .min = 1,
	 .max = UNITS_MAX},
	{"action", INTO(struct denial_limit, action), .is_required = true,
	 .choices = denial_actions},
	{0},
};

static const struct field policy_fields[] = {
	{"version", FIELD_INTEGER, .min = POLICY_VERSION, .max = POLICY_VERSION},
	{CONFIG_KEY(allow), INTO_LIST(struct zone_policy, allow), .check = egress_check_rule},
	{"limits", INTO(struct zone_policy, limits), .members = limit_fields},
	{CONFIG_KEY(secrets), INTO_LIST(struct zone_policy, secrets),
	 .members = secret_terms_fields},
	{"allow_own_keys", INTO(struct zone_policy, allow_own_keys)},
	{"on_denials", INTO(struct zone_policy, on_denials), .members = denial_fields},
	{0},
};

/* clang-format off */
#define ONE(type, key, ...) {#key, INTO(struct zone_config, key), __VA_ARGS__},
#define LIST(type, key, ...) {#key, INTO_LIST(struct zone_config, key), __VA_ARGS__},
#define MAP(type, key, ...) {#key, INTO_MAP(struct zone_config, key), __VA_ARGS__},

static const struct field fields[] = {ZONE_KEYS(ONE, LIST, MAP) PROCESS_FIELDS {0}};
/* clang-format on */

_Static_assert(offsetof(struct zone_config, process) == 0, "as PROCESS_FIELDS has it");

static bool is_given(const struct zone_config *config, const char *key)
{
	return json_get(config->document, key);
}

static int check_ulimits(const struct zone_config *config, struct error *error)
{
	for_each(limit, config->ulimits)
		/* -1, for unlimited, becomes the largest. */
		if ((uint64_t)limit->soft > (uint64_t)limit->hard)
			return error_set(error, EINVAL,
					 "ulimits: the soft limit of %s is above its hard limit",
					 limit->name);
	return 0;
}

static int check_sizes(const struct zone_config *config, struct error *error)
{
	uint64_t disk_bytes = (uint64_t)config->disk_bytes;

	if (config->memory_bytes < MIN_MEMORY_BYTES)
		return error_set(error, EINVAL,
				 "%s is too little memory; give the zone 64m or more",
				 units_format_size(config->memory_bytes).text);
	if (config->disk_bytes != CONFIG_UNSET &&
	    (disk_bytes < BLANK_DISK_MIN_BYTES || disk_bytes > BLANK_DISK_MAX_BYTES))
		return error_set(error, EINVAL, "a zone's disk must be from %s to %s, not %s",
				 units_format_size(BLANK_DISK_MIN_BYTES).text,
				 units_format_size(BLANK_DISK_MAX_BYTES).text,
				 units_format_size(disk_bytes).text);
	return 0;
}

static int check_restart(const struct zone_config *config, struct error *error)
{
	if (config->auto_remove && config->restart != RESTART_NO)
		return error_set(
			error, EINVAL,
			"a zone cannot both be removed and restart when it ends; drop --rm or --restart");
	if (is_given(config, CONFIG_KEY(max_restarts)) && config->restart != RESTART_ON_FAILURE)
		return error_set(error, EINVAL, "only the restart policy on-failure takes a count");
	return 0;
}

static int check_seccomp(const struct zone_config *config, struct error *error)
{
	scoped_spec struct spec trial = {0};

	if (!config->seccomp_profile)
		return 0;
	if (is_given(config, CONFIG_KEY(seccomp)))
		return error_set(error, EINVAL, "give either 'seccomp' or 'seccomp_profile'");
	return docker_profile_add(config->seccomp_profile, config_capabilities(config), &trial,
				  error);
}

static int check_audiences(const struct zone_config *config, struct error *error)
{
	size_t bytes = 0;

	for_each(audience, config->audiences)
		bytes += strlen(*audience) + 1;
	if (bytes && words_check_audience_room(config->audiences.count, bytes, error))
		return error_wrap(error, "%s", CONFIG_KEY(audiences));
	return 0;
}

/* Takes over a document that fits the table. */
static struct zone_config *decode(cJSON *document)
{
	struct zone_config *config = memory_zeroed(sizeof(*config));

	config->document = document;
	schema_decode(document, fields, config, &config->lists);
	config->size =
		(struct zone_size){config->cpus, (uint32_t)config->cpus, config->memory_bytes};
	config->size.vcpus += config->size.vcpus < config->cpus;
	wanted_secrets_gather(config);
	return config;
}

struct zone_config *config_decode(const cJSON *document, struct error *error)
{
	if (schema_check(document, fields, error))
		return NULL;

	struct zone_config *config = decode(cJSON_Duplicate(document, true));

	if (check_ulimits(config, error) || check_sizes(config, error) ||
	    egress_check_config(config, error) || membership_check_config(config, error) ||
	    wanted_secrets_check(config, error) || mounts_check(config, error) ||
	    check_seccomp(config, error) || check_audiences(config, error) ||
	    check_restart(config, error) || health_check_config(&config->healthcheck, error))
		config_release(&config);
	return config;
}

void config_release(struct zone_config **config)
{
	if (!*config)
		return;
	wanted_secrets_free(*config);
	schema_free_lists(&(*config)->lists);
	cJSON_Delete((*config)->document);
	free(*config);
	*config = NULL;
}

struct zone_config *config_complete(const struct zone_config *given, const struct new_zone *zone,
				    struct error *error)
{
	scoped_memory char *name = memory_printf("zone-%.*s", DEFAULT_NAME_ID_LENGTH, zone->id);
	scoped_memory char *hostname = memory_printf("%.*s", ZONE_SHORT_ID_LENGTH, zone->id);
	cJSON *document = cJSON_Duplicate(given->document, true);

	if (!given->name)
		json_set_string(document, CONFIG_KEY(name), name);
	if (!*given->hostname)
		json_set_string(document, CONFIG_KEY(hostname), hostname);
	if (given->disk_bytes == CONFIG_UNSET)
		json_set_integer(document, CONFIG_KEY(disk_bytes), (int64_t)zone->disk_bytes);
	health_complete(zone->image, document);
	if (!mounts_complete(given, zone, document, error) &&
	    !(given->publish_all && egress_publish_exposed(given, zone->image, document, error)))
		return decode(document);
	cJSON_Delete(document);
	return NULL;
}

struct zone_config *config_inherit(const cJSON *document, const struct heir *heir,
				   struct error *error)
{
	scoped_memory char *name = memory_printf("zone-%.*s", DEFAULT_NAME_ID_LENGTH, heir->id);
	scoped_memory char *hostname = memory_printf("%.*s", ZONE_SHORT_ID_LENGTH, heir->id);
	scoped_memory char *parents = memory_printf("%.*s", ZONE_SHORT_ID_LENGTH, heir->parent_id);
	scoped_json cJSON *own = cJSON_Duplicate(document, true);

	json_set_string(own, CONFIG_KEY(name), heir->name ?: name);
	if (!strcmp(json_string(own, CONFIG_KEY(hostname), ""), parents))
		json_set_string(own, CONFIG_KEY(hostname), hostname);
	cJSON_DeleteItemFromObjectCaseSensitive(own, CONFIG_KEY(publish));
	cJSON_DeleteItemFromObjectCaseSensitive(own, CONFIG_KEY(publish_all));
	cJSON_DeleteItemFromObjectCaseSensitive(own, CONFIG_KEY(network_aliases));
	if (heir->publish)
		json_set(own, CONFIG_KEY(publish), cJSON_Duplicate(heir->publish, true));
	return config_decode(own, error);
}

int config_amend(struct zone_config **config, const char *key, cJSON *value, struct error *error)
{
	scoped_json cJSON *trial = cJSON_Duplicate((*config)->document, true);

	json_set(trial, key, value);

	struct zone_config *amended = config_decode(trial, error);

	if (!amended)
		return -1;
	config_release(config);
	*config = amended;
	return 0;
}

struct zone_config *config_salvage(const cJSON *document, const char *name, bool *has_lost)
{
	cJSON *least = cJSON_CreateObject();
	struct error error;

	json_set_string(least, CONFIG_KEY(image), "unknown");
	json_set_string(least, CONFIG_KEY(name), name);

	scoped_config struct zone_config *config = decode(least);

	*has_lost = !json_get(document, CONFIG_KEY(name)) || !json_get(document, CONFIG_KEY(image));
	for (int pass = 1; cJSON_IsObject(document) && pass <= SALVAGE_PASSES; pass++)
		for (const cJSON *member = document->child; member; member = member->next)
			if (config_amend(&config, member->string, cJSON_Duplicate(member, true),
					 &error) &&
			    pass == SALVAGE_PASSES)
				*has_lost |= strstr(error.message, "unknown key") != error.message;

	cJSON *kept = cJSON_Duplicate(config->document, true);

	cJSON_DeleteItemFromObjectCaseSensitive(kept, CONFIG_KEY(restart));
	cJSON_DeleteItemFromObjectCaseSensitive(kept, CONFIG_KEY(max_restarts));
	return decode(kept);
}

static uint64_t rate_or(uint64_t given, uint64_t fallback)
{
	return given == (uint64_t)CONFIG_UNSET ? fallback : given;
}

struct vmm_rates config_fill_rates(struct vmm_rates given, struct vmm_rates fallback)
{
	return (struct vmm_rates){rate_or(given.disk_operations, fallback.disk_operations),
				  rate_or(given.disk_bytes, fallback.disk_bytes),
				  rate_or(given.console_bytes, fallback.console_bytes),
				  rate_or(given.device_accesses, fallback.device_accesses)};
}

/* The bits of the capabilities that are named one by one; all has those of "ALL". */
static uint64_t named_capabilities(const char *const *names, size_t count, uint64_t *all)
{
	struct error ignored;
	uint64_t named = 0;

	for (*all = 0; count--; names++)
		*(strcasecmp(*names, "ALL") != 0 ? &named : all) |=
			names_capability(*names, &ignored);
	return named;
}

/* As in Docker: "ALL" sets the starting point, and otherwise an addition beats a drop. */
uint64_t config_capabilities(const struct zone_config *config)
{
	uint64_t all_added, all_dropped;
	uint64_t added =
		named_capabilities(config->cap_add.each, config->cap_add.count, &all_added);
	uint64_t dropped =
		named_capabilities(config->cap_drop.each, config->cap_drop.count, &all_dropped);

	if (config->privileged)
		return UINT64_MAX;
	if (all_added)
		return all_added & ~dropped;
	return (ALCOVE_DEFAULT_CAPABILITIES & ~all_dropped & ~dropped) | added;
}
