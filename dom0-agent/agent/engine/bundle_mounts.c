#include "agent/engine/bundle_mounts.h"

#include <string.h>

#include "agent/model/mounts.h"
#include "base/memory.h"
#include "base/scope.h"
#include "protocol/oci_bundle.h"
#include "protocol/share.h"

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

int bundle_mounts_add(const cJSON *bundle, bool is_privileged, const struct claimant *claimant,
		      struct spec *spec, struct error *error)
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
