#include "protocol/oci_bundle.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/memory.h"
#include "base/scope.h"

#define MIN_SHARES 2
#define MAX_SHARES 262144
#define MAX_WEIGHT 10000

static void add_limit(cJSON *files, const char *file, const cJSON *group, const char *key)
{
	double value = json_number(group, key, 0);
	scoped_memory char *text = memory_printf("%.0f", value);

	if (value != 0)
		json_set_string(files, file, value < 0 ? "max" : text);
}

static void add_text(cJSON *files, const char *file, const char *value)
{
	if (value && *value)
		json_set_string(files, file, value);
}

static void add_cpu(cJSON *files, const cJSON *cpu)
{
	int64_t shares = json_integer(cpu, "shares", 0), period = json_integer(cpu, "period", 0);
	/* The scale that runc and the kubelet use. */
	scoped_memory char *weight = memory_printf(
		"%" PRId64, 1 + (MIN(MAX(shares, MIN_SHARES), MAX_SHARES) - MIN_SHARES) *
					    (MAX_WEIGHT - 1) / (MAX_SHARES - MIN_SHARES));

	add_text(files, "cpu.weight", shares ? weight : NULL);
	add_limit(files, "cpu.max", cpu, "quota");
	if (period) {
		scoped_memory char *both =
			memory_printf("%s %" PRId64, json_string(files, "cpu.max", "max"), period);

		add_text(files, "cpu.max", both);
	}
	add_limit(files, "cpu.max.burst", cpu, "burst");
	add_limit(files, "cpu.idle", cpu, "idle");
	add_text(files, "cpuset.cpus", json_string(cpu, "cpus", NULL));
	add_text(files, "cpuset.mems", json_string(cpu, "mems", NULL));
}

cJSON *resources_list_files(const cJSON *resources)
{
	cJSON *files = cJSON_CreateObject();

	add_limit(files, "memory.max", json_get(resources, "memory"), "limit");
	add_limit(files, "memory.low", json_get(resources, "memory"), "reservation");
	add_limit(files, "pids.max", json_get(resources, "pids"), "limit");
	add_cpu(files, json_get(resources, "cpu"));
	for (const cJSON *file = json_first(resources, "unified"); file; file = file->next)
		if (file->string && !strchr(file->string, '/'))
			add_text(files, file->string, cJSON_GetStringValue(file));
	return files;
}

bool resources_is_file_of(const char *file, const char *controller)
{
	size_t length = strlen(controller);

	return !strncmp(file, controller, length) && file[length] == '.';
}

bool oci_mount_has_option(const cJSON *mount, const char *option)
{
	return json_has_string(json_first(mount, "options"), option);
}

bool oci_mount_is_bind(const cJSON *mount)
{
	return !strcmp(json_string(mount, "type", ""), "bind") ||
	       oci_mount_has_option(mount, "bind") || oci_mount_has_option(mount, "rbind");
}

bool oci_mount_is_recursive(const cJSON *mount)
{
	return oci_mount_has_option(mount, "rbind");
}

bool oci_mount_is_read_only(const cJSON *mount)
{
	bool is_read_only = false;

	for (const cJSON *item = json_first(mount, "options"); item; item = item->next) {
		const char *option = cJSON_GetStringValue(item) ?: "";

		if (!strcmp(option, "ro") || !strcmp(option, "rro") || !strcmp(option, "rw"))
			is_read_only = strcmp(option, "rw") != 0;
	}
	return is_read_only;
}

bool oci_mount_is_engine_shm(const cJSON *mount)
{
	const char *source = json_string(mount, "source", "");

	return oci_mount_is_bind(mount) &&
	       !strcmp(json_string(mount, "destination", ""), "/dev/shm") &&
	       strcmp(source, "/dev/shm") != 0 && !strcmp(strrchr(source, '/') ?: "", "/shm");
}

bool oci_is_sandbox(const cJSON *bundle)
{
	return !strcmp(json_string(json_get(bundle, "annotations"), OCI_CRI "container-type", ""),
		       "sandbox");
}

bool oci_asks_for_gateway(const cJSON *bundle)
{
	const cJSON *annotations = json_get(bundle, "annotations");
	const char *network = json_string(annotations, "io.alcove.network", NULL);

	if (network)
		return !strcmp(network, "gateway");
	return json_get(annotations, "io.alcove.allow") ||
	       json_get(annotations, "io.alcove.secrets") ||
	       json_get(annotations, "io.alcove.policy");
}
