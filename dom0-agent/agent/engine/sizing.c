#include "agent/engine/sizing.h"

#include <fcntl.h>
#include <libgen.h>
#include <sys/param.h>

#include "agent/model/config.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "protocol/oci_bundle.h"

/* What a zone's kernel takes beside its workload, and the step that lets few templates serve. */
#define KERNEL_BYTES (64 * MIB)
#define BYTES_PER_KERNEL_BYTE 32
#define MEMORY_STEP_BYTES (128 * MIB)

/*
 * For a pod's containers that have no limit, since no runtime is told of memory requests. With this
 * share, a node's 110 pods stay within the default overcommit. Each GiB costs 16 MiB, used or not.
 */
#define POOL_SHARES 8
#define MAX_ALLOWANCE_BYTES (4 * GIB)

#define SHARES_PER_CPU 1024

static int64_t sandbox_number(const cJSON *bundle, const char *key, int64_t fallback)
{
	const char *text = json_string(json_get(bundle, "annotations"), key, NULL);

	return text ? strtoll(text, NULL, 10) : fallback;
}

/* The kubelet limits a pod's cgroup only if each of its containers has that limit. */
static bool has_unlimited_container(const cJSON *bundle, const char *cgroup, const char *file)
{
	struct error ignored;
	/* The zone's own has yet to be made. */
	scoped_memory char *below = memory_printf("%s", cgroup);
	scoped_memory char *path = memory_printf("%s/../%s", dirname(below), file);
	scoped_memory char *limit =
		oci_is_sandbox(bundle) ? file_read_text(AT_FDCWD, path, KIB, &ignored) : NULL;

	return limit && !strncmp(limit, "max", strlen("max"));
}

static uint64_t choose_memory(const cJSON *bundle, const cJSON *memory, const char *cgroup,
			      uint64_t pool_bytes)
{
	uint64_t limit = (uint64_t)MAX(
		sandbox_number(bundle, OCI_CRI "sandbox-memory", json_integer(memory, "limit", 0)),
		0);
	uint64_t bytes = limit ? roundup(limit + KERNEL_BYTES + limit / BYTES_PER_KERNEL_BYTE,
					 MEMORY_STEP_BYTES)
			       : 0;
	uint64_t share = pool_bytes / POOL_SHARES / MEMORY_STEP_BYTES * MEMORY_STEP_BYTES;
	uint64_t allowance = MIN(MAX(share, CONFIG_DEFAULT_BYTES), MAX_ALLOWANCE_BYTES);

	if (!has_unlimited_container(bundle, cgroup, "memory.max"))
		return bytes;
	return MAX(bytes,
		   MIN(bytes + allowance, pool_bytes / MEMORY_STEP_BYTES * MEMORY_STEP_BYTES));
}

static int64_t choose_cpus(const cJSON *bundle, const cJSON *cpu, const char *cgroup)
{
	int64_t quota =
		sandbox_number(bundle, OCI_CRI "sandbox-cpu-quota", json_integer(cpu, "quota", 0));
	int64_t period = sandbox_number(bundle, OCI_CRI "sandbox-cpu-period",
					json_integer(cpu, "period", 0));
	int64_t shares = sandbox_number(bundle, OCI_CRI "sandbox-cpu-shares", 0);
	int64_t limited =
		quota > 0 ? (quota - 1) / (period > 0 ? period : RESOURCES_CPU_PERIOD_US) + 1 : 0;

	if (shares <= 0 || !has_unlimited_container(bundle, cgroup, "cpu.max"))
		return limited;
	return MAX(limited, (shares - 1) / SHARES_PER_CPU + 1);
}

void sizing_set(cJSON *config, const cJSON *bundle, const char *cgroup,
		const struct alcove_host_info *info)
{
	const cJSON *resources = json_get(json_get(bundle, "linux"), "resources");
	uint64_t bytes =
		choose_memory(bundle, json_get(resources, "memory"), cgroup, info->pool_bytes);
	int64_t cpus = choose_cpus(bundle, json_get(resources, "cpu"), cgroup);

	if (bytes)
		json_set_integer(config, CONFIG_KEY(memory_bytes), (int64_t)bytes);
	if (cpus)
		json_set_integer(config, CONFIG_KEY(cpus), MIN(cpus, info->cpus));
}
