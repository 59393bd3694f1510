#include "agent/engine/bundle.h"

#include <ctype.h>
#include <inttypes.h>
#include <sched.h>
#include <sys/stat.h>

#include "agent/features/storage.h"
#include "agent/model/mounts.h"
#include "agent/model/seccomp_profile.h"
#include "agent/model/workload.h"
#include "base/memory.h"
#include "base/scope.h"
#include "policy/names.h"
#include "protocol/oci_bundle.h"
#include "protocol/share.h"

#define RLIMIT_PREFIX "RLIMIT_"

static const struct {
	const char *type;
	int flag; /* for those that a container may share with another of its zone */
} namespaces[] = {
	{"pid", CLONE_NEWPID}, {"ipc", CLONE_NEWIPC}, {"uts", CLONE_NEWUTS}, {"mount", 0}};

/* Those that mean the same in any kernel: null to urandom, kmsg, tty, tun and fuse. */
static const struct {
	int64_t major, minor;
} devices[] = {{1, 3}, {1, 5}, {1, 7}, {1, 8}, {1, 9}, {1, 11}, {5, 0}, {10, 200}, {10, 229}};

#define RESOLVER_PATH "/etc/resolv.conf"

static const char *const kernel_types[] = {"proc",   "sysfs",  "tmpfs",	  "devpts",
					   "mqueue", "cgroup", "cgroup2", NULL};
/* These are honoured in the choice of a type or an entry, or mean nothing in a zone. */
static const char *const settled_options[] = {
	"bind",	     "rbind",	    "private",	  "rprivate",	 "rro",
	"tmpcopyup", "notmpcopyup", "defaults",	  "z",		 "Z",
	"context",   "fscontext",   "defcontext", "rootcontext", NULL};
static const char *const refused_options[] = {"shared",	    "rshared",	   "slave", "rslave",
					      "unbindable", "runbindable", "idmap", "ridmap",
					      "remount",    NULL};

/* Leaves out any "=VALUE". */
static bool is_among(const char *const *names, const char *word)
{
	size_t length = strcspn(word, "=");

	while (*names && (strncmp(*names, word, length) != 0 || (*names)[length]))
		names++;
	return *names;
}

static bool is_at(const cJSON *mount, const char *path)
{
	return !strcmp(json_string(mount, "destination", ""), path);
}

bool bundle_mounts_need_host(const cJSON *bundle)
{
	for (const cJSON *mount = json_first(bundle, "mounts"); mount; mount = mount->next)
		if (oci_mount_is_bind(mount) && !oci_mount_is_engine_shm(mount))
			return true;
	return false;
}

static char *join_options(const cJSON *mount, struct error *error)
{
	char *joined = memory_printf("%s", "");

	for (const cJSON *item = json_first(mount, "options"); item; item = item->next) {
		if (is_among(settled_options, item->valuestring))
			continue;

		scoped_memory char *before = joined;

		if (is_among(refused_options, item->valuestring) ||
		    strchr(item->valuestring, ' ')) {
			error_set(error, ENOTSUP,
				  "the option '%.64s' cannot hold across two kernels",
				  item->valuestring);
			return NULL;
		}
		joined = memory_printf("%s%s,", before, item->valuestring);
	}
	return joined;
}

static const char *choose_type(const cJSON *mount, const struct zone *zone)
{
	const char *type = json_string(mount, "type", "");

	if (oci_mount_is_engine_shm(mount))
		return "shm";
	if (oci_mount_is_bind(mount))
		return is_at(mount, RESOLVER_PATH) && config_has_gateway(zone->config) ? "resolver"
										       : "bind";
	if (!is_among(kernel_types, type))
		return NULL;
	if (oci_mount_has_option(mount, "tmpcopyup"))
		return "copy";
	return strcmp(type, "cgroup") ? type : "cgroup2";
}

static char *choose_source(const cJSON *mount, const char *type, const struct claimant *claimant,
			   struct error *error)
{
	const char *source = json_string(mount, "source", "");

	if (!strcmp(type, "shm"))
		return memory_printf("%s", digest_of(source, strlen(source)).text);
	if (strcmp(type, "bind") != 0)
		return memory_printf("%s", *source && !strchr(source, ' ') ? source : "none");

	uint32_t mode = (oci_mount_is_read_only(mount) ? SHARE_READ_ONLY : 0) |
			(oci_mount_is_recursive(mount) ? 0 : SHARE_SINGLE);
	uint32_t entry = trees_add(claimant, VMM_TREE_HOST, source, mode, error);

	return entry ? memory_printf("%u", entry) : NULL;
}

static int add_mount(const cJSON *mount, const struct claimant *claimant, struct spec *spec,
		     struct error *error)
{
	const char *type = choose_type(mount, claimant->zone);
	const char *path = json_string(mount, "destination", "");

	if (!type)
		return error_set(
			error, ENOTSUP,
			"a zone cannot mount the type '%.40s'; mount it on the host, and bind that",
			json_string(mount, "type", ""));

	scoped_memory char *options = join_options(mount, error);
	scoped_memory char *source = options ? choose_source(mount, type, claimant, error) : NULL;

	if (!source)
		return -1;
	spec_add_format(spec, ALCOVE_SPEC_MOUNT, "%s %s%s %s %s%s", type, options,
			oci_mount_is_read_only(mount) ? "ro" : "", source, *path == '/' ? "" : "/",
			path);
	return 0;
}

static bool has_mount_at(const cJSON *bundle, const char *path)
{
	for (const cJSON *mount = json_first(bundle, "mounts"); mount; mount = mount->next)
		if (is_at(mount, path))
			return true;
	return false;
}

static int bundle_mounts_add(const cJSON *bundle, bool is_privileged,
			     const struct claimant *claimant, struct spec *spec,
			     struct error *error)
{
	const cJSON *root = json_get(bundle, "root");
	bool is_read_only = json_is_true(root, "readonly");
	uint32_t entry = trees_add(claimant, VMM_TREE_ROOTS, json_string(root, "path", ""),
				   is_read_only ? SHARE_READ_ONLY : 0, error);

	if (!entry)
		return error_wrap(error, "root");
	spec_add_format(spec, ALCOVE_SPEC_ROOT, "%u", entry);
	if (is_read_only)
		spec_add(spec, ALCOVE_SPEC_READ_ONLY, "");
	/* No device node may be made in a root, which is the host's. */
	if (is_privileged)
		spec_add(spec, ALCOVE_SPEC_MOUNT, "devtmpfs nosuid dev /dev");
	else if (!has_mount_at(bundle, "/dev"))
		spec_add(spec, ALCOVE_SPEC_MOUNT, MOUNTS_PLAIN_DEV);
	for (const cJSON *mount = json_first(bundle, "mounts"); mount; mount = mount->next)
		if (!(is_privileged && is_at(mount, "/dev")) &&
		    add_mount(mount, claimant, spec, error))
			return error_wrap(error, "mounts: %s",
					  json_string(mount, "destination", ""));
	if (config_has_gateway(claimant->zone->config) && !has_mount_at(bundle, RESOLVER_PATH))
		spec_add(spec, ALCOVE_SPEC_MOUNT, "resolver ro none " RESOLVER_PATH);
	return 0;
}

static void add_user(const cJSON *user, struct spec *spec)
{
	scoped_memory char *groups = memory_printf("%s", "");

	spec_add_format(spec, ALCOVE_SPEC_USER, "%" PRId64 ":%" PRId64,
			json_integer(user, "uid", 0), json_integer(user, "gid", 0));
	for (const cJSON *gid = json_first(user, "additionalGids"); gid; gid = gid->next) {
		scoped_memory char *before = groups;

		groups = memory_printf("%s%.0f ", before, gid->valuedouble);
	}
	spec_add(spec, ALCOVE_SPEC_GROUPS, groups);
	if (cJSON_IsNumber(json_get(user, "umask")))
		spec_add_format(spec, ALCOVE_SPEC_UMASK, "%" PRId64,
				json_integer(user, "umask", 0));
}

/* The OCI specification has a runtime go on without those that it does not know. */
static uint64_t capability_set(const cJSON *sets, const char *key)
{
	struct error ignored;
	uint64_t set = 0;

	for (const cJSON *name = json_first(sets, key); name; name = name->next)
		set |= names_capability(name->valuestring, &ignored);
	return set;
}

static int64_t limit_value(const cJSON *limit, const char *key)
{
	double value = json_number(limit, key, 0);

	return value >= 0x1p63 ? -1 : (int64_t)value;
}

static int add_rlimit(const cJSON *limit, struct spec *spec, struct error *error)
{
	const char *type = json_string(limit, "type", "");
	bool has_prefix = !strncmp(type, RLIMIT_PREFIX, strlen(RLIMIT_PREFIX));
	scoped_memory char *name =
		memory_printf("%s", has_prefix ? type + strlen(RLIMIT_PREFIX) : "");

	for (char *letter = name; *letter; letter++)
		*letter = (char)tolower((unsigned char)*letter);

	int resource = names_rlimit(name, error);

	if (resource < 0)
		return error_set(error, EINVAL, "process: rlimits: there is no limit '%.40s'",
				 type);
	spec_add_format(spec, ALCOVE_SPEC_RLIMIT, "%d %" PRId64 " %" PRId64, resource,
			limit_value(limit, "soft"), limit_value(limit, "hard"));
	return 0;
}

int bundle_describe_process(const cJSON *process, struct bundle_streams streams, struct spec *spec,
			    struct error *error)
{
	const cJSON *sets = json_get(process, "capabilities");

	workload_add_each(spec, ALCOVE_SPEC_ARG, json_first(process, "args"));
	workload_add_each(spec, ALCOVE_SPEC_ENV, json_first(process, "env"));
	spec_add(spec, ALCOVE_SPEC_EXACT_ENV, "");
	spec_add(spec, ALCOVE_SPEC_CWD, json_string(process, "cwd", "/"));
	add_user(json_get(process, "user"), spec);
	if (cJSON_IsObject(sets))
		spec_add_format(spec, ALCOVE_SPEC_CAPABILITY_SETS,
				"%" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64,
				capability_set(sets, "bounding"), capability_set(sets, "effective"),
				capability_set(sets, "permitted"),
				capability_set(sets, "inheritable"),
				capability_set(sets, "ambient"));
	spec_add_format(spec, ALCOVE_SPEC_NO_NEW_PRIVILEGES, "%d",
			json_is_true(process, "noNewPrivileges"));
	if (cJSON_IsNumber(json_get(process, "oomScoreAdj")))
		spec_add_format(spec, ALCOVE_SPEC_OOM_SCORE, "%" PRId64,
				json_integer(process, "oomScoreAdj", 0));
	if (streams.has_input)
		spec_add(spec, ALCOVE_SPEC_STDIN, "");
	if (json_is_true(process, "terminal"))
		spec_add_format(spec, ALCOVE_SPEC_TERMINAL, "%u %u", streams.window.rows,
				streams.window.columns);
	for (const cJSON *limit = json_first(process, "rlimits"); limit; limit = limit->next)
		if (add_rlimit(limit, spec, error))
			return -1;
	return 0;
}

uint32_t bundle_stream_flags(const cJSON *process, struct bundle_streams streams)
{

	if (!streams.has_input)
		return VMM_BOUND;
	return VMM_BOUND | VMM_STDIN | (json_is_true(process, "terminal") ? 0 : VMM_STDIN_ONCE);
}

static const cJSON *find_namespace(const cJSON *system, const char *type)
{
	const cJSON *listed = json_first(system, "namespaces");

	while (listed && strcmp(json_string(listed, "type", ""), type) != 0)
		listed = listed->next;
	return listed;
}

static int add_namespaces(const cJSON *system, const cJSON *joins, struct spec *spec,
			  struct error *error)
{
	/* A new one needs nothing, since the zone's kernel has clocks of its own. */
	if (*json_string(find_namespace(system, "time"), "path", ""))
		return error_set(error, ENOTSUP, "a zone cannot join a time namespace");
	for (size_t i = 0; i < ARRAY_LENGTH(namespaces); i++) {
		const char *type = namespaces[i].type;
		const cJSON *listed = find_namespace(system, type);
		int64_t other = namespaces[i].flag ? json_integer(joins, type, 0) : 0;

		if (!listed || (*json_string(listed, "path", "") && !other))
			return error_set(
				error, ENOTSUP,
				"a zone has a kernel of its own, so it cannot share a %s namespace of the host",
				type);
		if (other)
			spec_add_format(spec, ALCOVE_SPEC_JOIN, "%d %" PRId64, namespaces[i].flag,
					other);
	}
	return 0;
}

/* Engines have no word for it: they allow every device. */
static bool is_privileged(const cJSON *system)
{
	bool allows_all = false;

	for (const cJSON *rule = json_first(json_get(system, "resources"), "devices"); rule;
	     rule = rule->next)
		if (*json_string(rule, "type", "a") == 'a' && json_integer(rule, "major", -1) < 0)
			allows_all = json_is_true(rule, "allow");
	return allows_all;
}

static int add_device(const cJSON *device, struct spec *spec, struct error *error)
{
	int64_t major = json_integer(device, "major", 0), minor = json_integer(device, "minor", 0);
	const char *type = json_string(device, "type", ""), *path = json_string(device, "path", "");

	for (size_t i = 0; i < ARRAY_LENGTH(devices) && (*type == 'c' || *type == 'u'); i++) {
		if (devices[i].major != major || devices[i].minor != minor)
			continue;
		spec_add_format(
			spec, ALCOVE_SPEC_DEVICE,
			"%" PRId64 " %" PRId64 " %" PRId64 " %" PRId64 " %" PRId64 " %s", major,
			minor, json_integer(device, "fileMode", DEFFILEMODE) & ACCESSPERMS,
			json_integer(device, "uid", 0), json_integer(device, "gid", 0), path);
		return 0;
	}
	return error_set(error, ENOTSUP,
			 "devices: %s is the host's, and does not reach into a zone", path);
}

int bundle_describe_resources(const cJSON *resources, const struct zone *zone, bool is_first,
			      struct spec *spec, struct error *error)
{
	scoped_json cJSON *files = resources_list_files(resources);
	uint64_t zone_bytes = zone->config->size.memory_bytes;
	uint64_t limit = strtoull(json_string(files, "memory.max", ""), NULL, 10);

	if (limit > zone_bytes)
		return error_set(
			error, ENOTSUP,
			"a memory limit of %s is more than the %s of its zone, which cannot grow; set io.alcove.memory",
			units_format_size(limit).text, units_format_size(zone_bytes).text);
	for (const cJSON *file = files->child; file; file = file->next) {
		const char *name = file->string;

		if ((resources_is_file_of(name, "memory") && !strstr(name, "swap.")) ||
		    resources_is_file_of(name, "pids") ||
		    (resources_is_file_of(name, "cpu") && !is_first))
			spec_add_format(spec, ALCOVE_SPEC_CGROUP, "%s=%s", name, file->valuestring);
	}
	return 0;
}

static int add_system(const cJSON *system, struct spec *spec, struct error *error)
{
	const cJSON *profile = json_get(system, "seccomp");

	workload_add_each(spec, ALCOVE_SPEC_MASKED_PATH, json_first(system, "maskedPaths"));
	workload_add_each(spec, ALCOVE_SPEC_READ_ONLY_PATH, json_first(system, "readonlyPaths"));
	for (const cJSON *sysctl = json_first(system, "sysctl"); sysctl; sysctl = sysctl->next)
		spec_add_format(spec, ALCOVE_SPEC_SYSCTL, "%s=%s", sysctl->string,
				sysctl->valuestring);
	if (is_privileged(system))
		spec_add(spec, ALCOVE_SPEC_PRIVILEGED, "");
	for (const cJSON *device = json_first(system, "devices"); device && !is_privileged(system);
	     device = device->next)
		if (add_device(device, spec, error))
			return -1;
	return cJSON_IsObject(profile) ? seccomp_profile_add(profile, spec, error) : 0;
}

static int add_network(const cJSON *system, const struct zone *zone, struct spec *spec,
		       struct error *error)
{
	if (!find_namespace(system, "network") && zone->config->network == NETWORK_ENGINE)
		return error_set(
			error, ENOTSUP,
			"a zone has a kernel of its own, so it cannot share the host's network");
	if (!config_has_gateway(zone->config))
		spec_add(spec, ALCOVE_SPEC_NO_NETWORK, "");
	return 0;
}

int bundle_describe(const struct bundle *bundle, const struct zone *zone, struct spec *spec,
		    struct error *error)
{
	const cJSON *oci = bundle->document, *system = json_get(oci, "linux");
	struct claimant claimant = {zone, bundle->id, bundle->mount_namespace};

	spec_add(spec, ALCOVE_SPEC_HOLD, "");
	spec_add(spec, ALCOVE_SPEC_CAPABILITY_SETS, "0 0 0 0 0");
	if (*json_string(oci, "hostname", ""))
		spec_add(spec, ALCOVE_SPEC_HOSTNAME, json_string(oci, "hostname", ""));
	if (*json_string(oci, "domainname", ""))
		spec_add(spec, ALCOVE_SPEC_DOMAINNAME, json_string(oci, "domainname", ""));
	if (bundle_describe_process(json_get(oci, "process"), bundle->streams, spec, error) ||
	    add_namespaces(system, bundle->joins, spec, error) ||
	    add_network(system, zone, spec, error) ||
	    bundle_describe_resources(json_get(system, "resources"), zone, bundle->is_first, spec,
				      error) ||
	    add_system(system, spec, error))
		return -1;
	return bundle_mounts_add(oci, is_privileged(system), &claimant, spec, error);
}
